# A short run of the paper's path through every stage, to estimate the real ones. It learns next to nothing; see docs/paper.md.
name: paper-pilot
arms: [phoneme, salt-n]
g2p: g2pk
prepare_audio: false # the paper trains on KSS as it is
split: {train: 10min, validation: 16, test: 16, reference: 16}
backbone: {kind: f5, weights: F5TTS_Base, text_embedding: random}
training:
  steps: 200
  checkpoint_every: 100
  batch_frames: 19200
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 1.0e-5
  warmup_steps: 100
  decay: none
  weight_decay: 0.01
  ema_decay: 0.9999
vocoder: {kind: vocos}
judge: {model: large-v3}
metrics: {quality: [utmosv2], similarity: [wavlm_base_plus, wavlm_base_plus_sv]} # after `make utmosv2`
paper_results: "1h"
estimate_for: [paper-1h, paper-full]
needs_gpu: true
