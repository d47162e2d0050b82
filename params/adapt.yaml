# Your own voice from two minutes of speech or more: saltlib run adapt --set corpus=FOLDER
# Use only a voice whose owner agrees. The result keeps the bundled voice's terms: research, and no commercial use.
name: adapt
corpus: recordings
check_transcripts: true
notebooks: [03_fine_tuning, 05_objective_metrics]
arms:
  - {name: voice, scheme: salt-n, start_from: bundled}
split: {train: all, spare_text: true, validation: 50, test: 50, reference: 2}
backbone: # the bundled voice's
  channels: 256
  encoder_blocks: 4
  decoder_blocks: 3
  encoder_dropout: 0.2
  decoder_dropout: 0.1
  intonation_channels: 64
  phrase_breaks: true
  bfloat16: true
  slowdown: 1.05
  pitch_range: 1.4
  evenness: 0.3
  stand_ins: {ㅒ: ㅖ, ㅞ: ㅚ} # too rare to be learned; Seoul speakers say each pair alike
training: {steps: 150, checkpoint_every: 150, learning_rate: 0.0005, warmup_steps: 20, weight_decay: 0, ema_decay: 0.98}
checkpoint: last
vocoder: hifigan
judge: {model: small}
