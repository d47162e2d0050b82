# Synthetic practice speech, 1.00 h, small voice, griffin-lim, whisper-small
name: demo
split: {seed: 0, train: 1h, validation: 12, test: 24, reference: 8}
arms:
- name: grapheme
  scheme: grapheme
  g2p: null
  backbone: {}
  speech: null
  seeds: null
- name: phoneme
  scheme: phoneme
  g2p: null
  backbone: {}
  speech: null
  seeds: null
- name: salt-vcp
  scheme: salt-vcp
  g2p: null
  backbone: {}
  speech: null
  seeds: null
- name: salt-n
  scheme: salt-n
  g2p: null
  backbone: {}
  speech: null
  seeds: null
seeds: [0]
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
  align_tags: true
  slowdown: 1.25
  stand_ins: {}
training: {steps: 400, checkpoint_every: 100, batch_frames: 2400, batch_utterances: 64,
  micro_batches: 1, learning_rate: 0.006, warmup_steps: 100, decay: cosine, weight_decay: 1.0,
  max_gradient_norm: 1.0, ema_decay: 0.995}
vocoder: {kind: griffin-lim, weights: charactr/vocos-mel-24khz}
judge: {model: small, padding: auto}
metrics:
  quality: [distillmos]
  similarity: [resemblyzer]
  weights: {}
  seed: 0
  repeats: 5
  rated_sentences: 15
  ratings: null
  rating_columns: {}
checkpoint: best
comparisons: []
notebooks: [01_corpus_statistics, 02_tokenizers, 03_fine_tuning, 04_checkpoint_sweep,
  05_objective_metrics, 06_mos_analysis]
paper_results: null
needs_gpu: false
threads: 1
