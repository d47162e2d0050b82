# EmotionTTS, Tacotron 2, source-filter, whisper-small
name: tacotron2-1h
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi,
  pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
prepare_audio: true
split: {seed: 0, train: 1h, validation: 30, test: 200, reference: 20, spare_text: true}
arms:
- name: syllable
  scheme: grapheme
  g2p: null
  backbone: {encoder: syllable}
  training: {}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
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
seeds: [0]
g2p: standard
lexicon: {}
backbone: {kind: tacotron2, encoder: tokens, embedding: 64, channels: 128, encoder_convolutions: 1,
  rnn: 128, prenet: 64, attention: 32, location_filters: 8, location_reach: 3, postnet: 64,
  postnet_convolutions: 2, convolution_dropout: false, frames_per_step: 4, chunk_steps: 16,
  history_dropout: 0.5, attention_guidance: 0.5, slowdown: 1.0, pause_scale: 1.0,
  window_frames: 24}
training:
  steps: 3000
  checkpoint_every: 1000
  early_checkpoints: []
  batch_frames: 2400
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 0.006
  warmup_steps: 30
  decay: cosine
  weight_decay: 0.1
  max_gradient_norm: 1.0
  ema_decay: 0.98
  main_speaker_share: 0.15
  main_speaker_final_share: 0.7
vocoder: {kind: source-filter, weights: charactr/vocos-mel-24khz}
judge: {model: small, sweep_model: null, padding: auto, precision: auto}
metrics:
  quality: [distillmos]
  similarity: []
  weights: {}
  seed: 0
  repeats: 5
  rated_sentences: 15
  ratings: null
  rating_columns: {}
checkpoint: last
comparisons:
- [salt-n, syllable]
- [grapheme, syllable]
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 08_tacotron2]
paper_results: null
needs_gpu: false
changed_code: redo
tensorboard: false
threads: 1
# Finished: 03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 08_tacotron2
