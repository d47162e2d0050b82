# Reading-guided speech tokens on all of KSS, whose transcript is taken as it is written. Needs a GPU.
name: reading-guidance-kss
corpus: kss:written
needs_gpu: true
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 09_reading_guidance]
split: {validation: 100, test: 1000, reference: 100}  # only about 4% of its sentences have a hard span
backbone: {kind: speech-tokens, train_decoder: false, codes: 4096, frames_per_token: 2, decoder_channels: 512, channels: 512, layers: 8, heads: 8}
training: {steps: 5000, checkpoint_every: 2500, batch_frames: 20000, learning_rate: 0.0003, warmup_steps: 200, weight_decay: 0.1, ema_decay: 0.995}
vocoder: vocos
checkpoint: last
judge: {model: large-v3}
threads: 4
comparisons:
  - [guided, unguided]
  - [weighted, guided]
  - [internalised, unguided]
  - [salt-n, unguided]
  - [guided-corrupt, guided]
  - [weighted-corrupt, guided-corrupt]
  - [internalised-corrupt, internalised]
arms:
  - {name: base, scheme: grapheme, backbone: {train_decoder: true}, training: {steps: 30000, checkpoint_every: 10000, learning_rate: 0.001}}
  - {name: unguided, scheme: grapheme, start_from: base}
  - {name: guided, scheme: grapheme, start_from: base, backbone: &guided {guided: true, guide_at_inference: always}}
  - {name: weighted, scheme: grapheme, start_from: base, backbone: &weighted {<<: *guided, weighting: 2}}
  - {name: internalised, scheme: grapheme, start_from: base, backbone: &internalised {guided: true, weighting: 2, internalisation: 1}}
  - {name: salt-n, scheme: salt-n, start_from: base, backbone: {reads: tokens}}
  - {name: guided-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *guided, corrupt: 0.3}}
  - {name: weighted-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *weighted, corrupt: 0.3}}
  - {name: internalised-corrupt, scheme: grapheme, start_from: base, backbone: {<<: *internalised, corrupt: 0.3}}
