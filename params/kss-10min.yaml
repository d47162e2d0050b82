# Ten minutes of real speech, on a laptop. The ids are pinned, so all of KSS gives the same experiment.
name: kss-10min
arms: [grapheme, phoneme, salt-vcp, salt-n]
split:
  train: ["1_0000..1_0139", "1_0160..1_0199", "4_5132..4_5134"]
  reference: ["1_0140..1_0159"]
  validation: 50
  test: 50
training: {steps: 1500, checkpoint_every: 300}
judge: {model: small}
metrics: {quality: [distillmos], similarity: [resemblyzer]}
