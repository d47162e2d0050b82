# Reading-guided speech tokens on a laptop. The speech is synthetic. Every arm trains on from one unguided base.
name: reading-guidance
corpus: practice:800+hard
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 09_reading_guidance]
prepare_audio: false # synthetic speech needs none
split:
  validation: ["p_0005..p_0008", "h_validation_01..h_validation_12_new"]
  test: ["p_0029..p_0048", "h_test_01..h_test_40_new"]
  reference: 60
backbone: {kind: speech-tokens, train_decoder: false}
training: {steps: 500, checkpoint_every: 500, batch_frames: 3200, learning_rate: 0.002, warmup_steps: 30, weight_decay: 0.1, ema_decay: 0.98}
checkpoint: last
judge: {model: small}
metrics: {quality: [], similarity: []}
comparisons:
  - [guided, unguided]
  - [weighted, guided]
  - [internalised, unguided]
  - [salt-n, unguided]
  - [guided-corrupt, guided]
  - [weighted-corrupt, guided-corrupt]
  - [internalised-corrupt, internalised]
arms:
  - {name: base, scheme: grapheme, backbone: {train_decoder: true}, training: {steps: 1800, checkpoint_every: 600, learning_rate: 0.004}}
  - {name: unguided, scheme: grapheme, start_from: base}
  - {name: guided, scheme: grapheme, start_from: base, backbone: &guided {guided: true, guide_at_inference: always}}
  - {name: weighted, scheme: grapheme, start_from: base, backbone: &weighted {<<: *guided, weighting: 2}}
  - {name: internalised, scheme: grapheme, start_from: base, backbone: &internalised {guided: true, weighting: 2, internalisation: 1}}
  - {name: salt-n, scheme: salt-n, start_from: base, backbone: {reads: tokens}}
  - {name: guided-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *guided, corrupt: 0.3}}
  - {name: weighted-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *weighted, corrupt: 0.3}}
  - {name: internalised-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *internalised, corrupt: 0.3}}
