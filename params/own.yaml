# Your own recordings, on a laptop: saltlib run own --set corpus=FOLDER. It wants ten minutes of one speaker or more.
name: own
corpus: recordings
arms: [grapheme, phoneme, salt-vcp, salt-n]
split: {train: all, validation: 15, test: 30, reference: 10}
training: {steps: 1500, checkpoint_every: 300}
judge: {model: small}
