# A small HiFi-GAN on all the real speech of the study, on a laptop. `make vocoder` trains the bundled one from it.
name: tacotron2
corpus: [kss, emotiontts] # both CC BY-NC-SA; EmotionTTS is for research only
split:
  validation: ["1_0120..1_0129", "lmy01001..lmy01010"]
  # Of lmy, the reference recordings of real-1h and tacotron2-1h, which notebook 08 passes through this vocoder.
  test: ["1_0140..1_0159", lmy01039, lmy01042, lmy01049, lmy02005, lmy02045, lmy02060, lmy02081, lmy02093, lmy02103, lmy02120,
         lmy02124, lmy02131, lmy02151, lmy02156, lmy02181, lmy02183, lmy02187, lmy02219, lmy02223, lmy02243]
  reference: 1
prepare_audio: true # as the voice's training data
checkpoint: last
hifigan:
  generator: source-filter
  channels: 24
  dilations: [1, 2, 4, 1]
  segment_frames: 32
  discriminator_channels: [8, 16, 32]
  period_samples: 2048
  spectrogram_channels: 16
  mel_weight: 5
  period_weight: 0.2
  feature_weight: 0 # the source's phases are not the recording's, so their features are not comparable
training:
  steps: 4000
  checkpoint_every: 1000
  batch_utterances: 8
  batch_frames: 100000
  learning_rate: 0.001
  warmup_steps: 20
  decay: {zero_at: 5000}
  weight_decay: 0.01
  ema_decay: 0.99
  main_speaker_share: 0.5
  main_speaker_final_share: 0.5
judge: {model: small}
