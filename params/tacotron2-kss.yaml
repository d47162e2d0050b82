# Tacotron 2 at its published size, on all of KSS. Needs a GPU, and first `saltlib vocoder hifigan-kss`.
name: tacotron2-kss
needs_gpu: true
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 08_tacotron2]
arms:
  - {name: syllable, scheme: grapheme, backbone: {encoder: syllable}}
  - grapheme
  - phoneme
  - salt-n
comparisons: [[salt-n, syllable], [grapheme, syllable]]
split: {validation: 100, test: 200, reference: 200}
backbone:
  kind: tacotron2
  channels: 512
  encoder_convolutions: 3
  rnn: 1024
  prenet: 256
  attention: 128
  location_filters: 32
  location_reach: 15
  postnet: 512
  postnet_convolutions: 5
  convolution_dropout: true
  frames_per_step: 2
  chunk_steps: 64
  history_dropout: 0.2
training: {steps: 60000, checkpoint_every: 10000, batch_frames: 20000, learning_rate: 0.001, warmup_steps: 1000, weight_decay: 0.01, ema_decay: 0.999}
vocoder: {kind: hifigan, weights: runs/tacotron2-kss/best/hifigan.safetensors}
judge: {model: large-v3}
threads: 4
