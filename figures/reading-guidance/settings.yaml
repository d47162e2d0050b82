# Synthetic practice speech, speech-token model, source-filter, whisper-small
name: reading-guidance
speakers: all
speaker: null
prepare_audio: false
split:
  seed: 0
  train: all
  validation: [p_0005..p_0008, h_validation_01..h_validation_12_new]
  test: [p_0029..p_0048, h_test_01..h_test_40_new]
  reference: 60
  spare_text: false
arms:
- name: base
  scheme: grapheme
  g2p: null
  backbone: {train_decoder: true}
  training: {steps: 1800, checkpoint_every: 600, learning_rate: 0.004}
  start_from: null
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: unguided
  scheme: grapheme
  g2p: null
  backbone: {}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: guided
  scheme: grapheme
  g2p: null
  backbone: {guided: true, guide_at_inference: always}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: weighted
  scheme: grapheme
  g2p: null
  backbone: {guided: true, guide_at_inference: always, weighting: 2}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: internalised
  scheme: grapheme
  g2p: null
  backbone: {guided: true, weighting: 2, internalisation: 1}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: salt-n
  scheme: salt-n
  g2p: null
  backbone: {reads: tokens}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: guided-corrupt
  scheme: grapheme
  g2p: null
  backbone: {guided: true, guide_at_inference: always, corrupt: 0.3}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: weighted-corrupt
  scheme: grapheme
  g2p: null
  backbone: {guided: true, guide_at_inference: always, weighting: 2, corrupt: 0.3}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
- name: internalised-corrupt
  scheme: grapheme
  g2p: null
  backbone: {guided: true, weighting: 2, internalisation: 1, corrupt: 0.3}
  training: {}
  start_from: base
  trained_on: null
  corpus: null
  speakers: all
  speaker: null
  speech: null
  seeds: null
seeds: [0]
g2p: standard
lexicon: {}
backbone: {kind: speech-tokens, codes: 1024, frames_per_token: 3, decoder_channels: 128,
  train_decoder: false, channels: 128, layers: 3, heads: 4, history_dropout: 0.4,
  reads: written, guided: false, guides: null, corrupt: 0.0, threshold: 0.5, unreliable: weaken,
  weighting: 0.0, internalisation: 0.0, temperature: 2.0, guide_at_inference: never}
training:
  steps: 500
  checkpoint_every: 500
  early_checkpoints: []
  batch_frames: 3200
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 0.002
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
  quality: []
  similarity: []
  weights: {}
  seed: 0
  repeats: 5
  rated_sentences: 15
  ratings: null
  rating_columns: {}
checkpoint: last
comparisons:
- [guided, unguided]
- [weighted, guided]
- [internalised, unguided]
- [salt-n, unguided]
- [guided-corrupt, guided]
- [weighted-corrupt, guided-corrupt]
- [internalised-corrupt, internalised]
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 09_reading_guidance]
paper_results: null
needs_gpu: false
changed_code: redo
tensorboard: false
threads: 1
# Finished: 03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 09_reading_guidance
