# The paper's 1-hour comparison, with the small voice on a laptop. Needs all of KSS.
name: kss-1h
arms: [grapheme, phoneme, salt-vcp, salt-n]
split: {train: 1h, validation: 50, test: 50, reference: 50}
training: {steps: 6000, checkpoint_every: 1000, weight_decay: 0.2}
judge: {model: small}
metrics: {quality: [distillmos], similarity: [resemblyzer]}
