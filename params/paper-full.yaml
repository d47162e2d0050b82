# The paper's protocol on all of KSS. Needs a GPU; see docs/paper.md.
name: paper-full
arms: [grapheme, phoneme, salt-vcp, salt-n]
g2p: g2pk
prepare_audio: false # the paper trains on KSS as it is
split: {train: all, validation: 50, test: 50, reference: 50}
backbone: {kind: f5, weights: F5TTS_Base, text_embedding: random}
training:
  steps: 150000
  checkpoint_every: 10000
  batch_frames: 38400
  batch_utterances: 128
  micro_batches: 2
  learning_rate: 1.0e-5
  warmup_steps: 1000
  decay: none
  weight_decay: 0.01
  ema_decay: 0.9999
vocoder: {kind: vocos}
judge: {model: large-v3}
metrics: {quality: [utmosv2], similarity: [wavlm_base_plus, wavlm_base_plus_sv]} # after `make utmosv2`
paper_results: full
needs_gpu: true
