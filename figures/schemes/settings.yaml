# EmotionTTS, small voice, source-filter, whisper-small
name: schemes
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi,
  pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
prepare_audio: true
check_transcripts: false
split: {seed: 0, train: 5min, validation: 30, test: 200, reference: 20, spare_text: true}
arms:
- name: grapheme
  scheme: grapheme
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: phoneme
  scheme: phoneme
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: salt-n
  scheme: salt-n
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: salt-vcp
  scheme: salt-vcp
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: control
  scheme: control
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: no-silent
  scheme: no-silent
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: positional
  scheme: positional
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: ipa
  scheme: ipa
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: syllable
  scheme: syllable
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: bpe
  scheme: bpe
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: acoustic
  scheme: acoustic
  g2p: null
  backbone: {}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
seeds: [0, 1, 2]
g2p: standard
lexicon: {}
backbone:
  kind: small
  members: 1
  channels: 128
  states: 6
  encoder_blocks: 3
  decoder_blocks: 2
  encoder_dropout: 0.3
  decoder_dropout: 0.15
  intonation_channels: 0
  bfloat16: true
  align_tags: true
  slowdown: 1.25
  pitch_range: 1.3
  pitch_smoothing: 1.5
  contrast: 0.25
  evenness: 0.0
  stand_ins: {}
training:
  steps: 1500
  checkpoint_every: 1500
  early_checkpoints: []
  batch_frames: 2400
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 0.006
  warmup_steps: 100
  decay: cosine
  weight_decay: 1.0
  max_gradient_norm: 1.0
  ema_decay: 0.995
  main_speaker_share: 0.15
  main_speaker_final_share: 0.7
vocoder: {kind: source-filter, weights: charactr/vocos-mel-24khz}
judge: {model: small, sweep_model: null, padding: auto, precision: auto}
metrics:
  quality: [distillmos]
  similarity: [resemblyzer]
  weights: {}
  seed: 0
  repeats: 5
  rated_sentences: 15
  ratings: null
  rating_columns: {}
checkpoint: last
comparisons:
- [salt-n, control]
- [salt-n, no-silent]
- [salt-n, acoustic]
notebooks: [01_corpus_statistics, 02_tokenizers, 07_controls]
paper_results: null
estimate_for: []
needs_gpu: false
changed_code: redo
from_counts: true
tensorboard: false
threads: 1
# Finished: 01_corpus_statistics, 02_tokenizers, 07_controls
