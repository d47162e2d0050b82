# The paper's protocol on one hour of KSS. Needs a GPU; see docs/paper.md.
name: paper-1h
arms: [grapheme, phoneme, salt-vcp, salt-n]
g2p: g2pk
prepare_audio: false # the paper trains on KSS as it is
split: {train: 1h, validation: 50, test: 50, reference: 50}
backbone: {kind: f5, weights: F5TTS_Base, text_embedding: random}
training:
  steps: 150000
  checkpoint_every: 10000
  batch_frames: 19200
  batch_utterances: 64
  micro_batches: 1
  learning_rate: 1.0e-5
  warmup_steps: 100
  decay: {zero_at: 380000}
  weight_decay: 0.01
  ema_decay: 0.9999
vocoder: {kind: vocos}
judge: {model: large-v3}
metrics: {quality: [utmosv2], similarity: [wavlm_base_plus, wavlm_base_plus_sv]} # after `make utmosv2`
paper_results: "1h"
needs_gpu: true
