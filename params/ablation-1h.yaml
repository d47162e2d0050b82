# Which part of SALT-N does the work? docs/findings.md has the plan. It takes many hours on a CPU;
# `--arm NAME --seed N` does one run, and its counts are kept.
name: ablation-1h
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
notebooks: [07_controls]
checkpoint: last
seeds: [0, 1, 2, 3, 4]
arms:
  - phoneme
  - salt-n
  - control # SALT-N's token frequencies, without their meaning
  - no-silent # phoneme without the silent ㅇ
  - {name: coda-ng, scheme: {coda: ㅇ}}
  - {name: coda-nm, scheme: {coda: ㄴㅁ}}
comparisons:
  - [salt-n, no-silent, 0.005]
split: {train: 1h, validation: cv3-eval, test: cv3-eval, test_parts: 5, reference: 20}
backbone: {bfloat16: true}
training: {steps: 3000, checkpoint_every: 1000, early_checkpoints: [150, 400], weight_decay: 0.3}
judge: {model: turbo, padding: graded}
