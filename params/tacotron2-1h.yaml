# Tacotron 2 on the speech and sentences of real-1h: whole syllables against three schemes, on a laptop.
name: tacotron2-1h
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
notebooks: [03_fine_tuning, 04_checkpoint_sweep, 05_objective_metrics, 08_tacotron2]
arms:
  - {name: syllable, scheme: grapheme, backbone: {encoder: syllable}}
  - grapheme
  - phoneme
  - salt-n
comparisons: [[salt-n, syllable], [grapheme, syllable]]
split: {train: 1h, spare_text: true, validation: 30, test: 200, reference: 20}
backbone: {kind: tacotron2}
training: {steps: 3000, checkpoint_every: 1000, learning_rate: 0.006, warmup_steps: 30, weight_decay: 0.1, ema_decay: 0.98}
checkpoint: last
judge: {model: small}
metrics: {similarity: []}
