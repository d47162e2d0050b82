# Is SALT-N's gain real, and why? It takes hours; `--arm NAME --seed N` does one run, and its counts are kept.
name: kss-10min-controls
notebooks: [07_controls]
checkpoint: last
seeds: [0, 1, 2]
arms:
  - grapheme
  - phoneme
  - salt-vcp
  - salt-n
  - control # SALT-N's token frequencies, without their meaning
  - searched # the most efficient subset of the paper's tags
  - {name: salt-n-shared, scheme: salt-n, backbone: {align_tags: false}} # on phoneme's alignment
  - {name: salt-n-g2pk, scheme: salt-n, g2p: g2pk}
  - {name: phoneme-2min, scheme: phoneme, speech: 2min, seeds: [0]}
  - {name: salt-n-2min, scheme: salt-n, speech: 2min, seeds: [0]}
  - {name: phoneme-5min, scheme: phoneme, speech: 5min, seeds: [0]}
  - {name: salt-n-5min, scheme: salt-n, speech: 5min, seeds: [0]}
comparisons:
  - [salt-n, control]
  - [salt-n, salt-n-shared]
  - [salt-n, salt-n-g2pk]
split:
  train: ["1_0000..1_0139", "1_0160..1_0199", "4_5132..4_5134"]
  reference: ["1_0140..1_0159"]
  validation: 50
  test: 200
training: {steps: 1500, checkpoint_every: 1500}
judge: {model: small}
