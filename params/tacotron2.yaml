# Tacotron 2 on a laptop: whole syllables against three schemes. The speech is synthetic.
name: tacotron2
corpus: practice
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 08_tacotron2]
arms:
  - {name: syllable, scheme: grapheme, backbone: {encoder: syllable}}
  - grapheme
  - phoneme
  - salt-n
comparisons: [[salt-n, syllable], [grapheme, syllable]]
prepare_audio: false # synthetic speech needs none
split: {train: 1h, validation: 16, test: 60, reference: 30}
backbone: {kind: tacotron2}
training: {steps: 1800, checkpoint_every: 600, learning_rate: 0.006, warmup_steps: 30, weight_decay: 0.1, ema_decay: 0.98}
judge: {model: small}
metrics: {quality: [], similarity: []}
