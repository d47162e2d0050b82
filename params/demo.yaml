# The whole study on a laptop, with no data set. The speech is synthetic, so it is no evidence for any scheme.
name: demo
corpus: "practice:960" # enough for an hour, and for what is held out
arms: [grapheme, phoneme, salt-vcp, salt-n]
prepare_audio: false # synthetic speech needs none
backbone: {bfloat16: true}
split: {train: 1h, validation: 12, test: 24, reference: 8}
training: {steps: 400, checkpoint_every: 200, early_checkpoints: [50, 100]}
judge: {model: small}
