# EmotionTTS, small voice, source-filter, whisper-turbo
name: ablation-1h
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi,
  pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
prepare_audio: true
check_transcripts: false
split: {seed: 0, train: 1h, validation: cv3-eval, test: cv3-eval, test_parts: 5, reference: 20,
  spare_text: false}
arms:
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
seeds: [0, 1, 2, 3, 4]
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
  steps: 3000
  checkpoint_every: 1000
  early_checkpoints: [150, 400]
  batch_frames: 2400
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 0.006
  warmup_steps: 100
  decay: cosine
  weight_decay: 0.3
  max_gradient_norm: 1.0
  ema_decay: 0.995
  main_speaker_share: 0.15
  main_speaker_final_share: 0.7
vocoder: {kind: source-filter, weights: charactr/vocos-mel-24khz}
judge: {model: turbo, sweep_model: null, padding: graded, precision: auto}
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
comparisons: []
notebooks: [07_controls]
paper_results: null
estimate_for: []
needs_gpu: false
changed_code: redo
from_counts: true
tensorboard: false
threads: 1
# Finished: 07_controls
