# HiFi-GAN at the size of its V1, on all of KSS. Needs a GPU.
name: tacotron2-kss
needs_gpu: true
split: {validation: 100, test: 200, reference: 200}  # as tacotron2-kss, whose test recordings it must not hear
hifigan:
  channels: 512
  upsampling: [8, 8, 2, 2]
  kernels: [3, 7, 11]
  dilations: [1, 3, 5]
  discriminator_channels: [32, 128, 512, 1024, 1024]
  segment_frames: 33
  adversarial_from: 10000
training:
  steps: 400000
  checkpoint_every: 50000
  batch_utterances: 16
  batch_frames: 100000
  learning_rate: 0.0002
  warmup_steps: 1000
  weight_decay: 0.01
  ema_decay: 0.999
judge: {model: large-v3}
threads: 4
