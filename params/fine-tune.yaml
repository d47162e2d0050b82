# Two minutes of a new voice: from nothing, or from a base that has heard other people for over an hour?
name: fine-tune
corpus: kss
g2p: g2pk
notebooks: [03_fine_tuning, 05_objective_metrics]
split: {train: ["1_0000..1_0039"], reference: ["1_0140..1_0159"], test: 60}
checkpoint: last
arms:
  - {name: scratch, scheme: salt-n, training: {steps: 1500, checkpoint_every: 1500}}
  - name: base
    scheme: phoneme
    corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
    speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
    speaker: lmy
    training: {steps: 2000, checkpoint_every: 2000, weight_decay: 0.3}
  - name: fine-tuned
    scheme: salt-n
    start_from: base
    training: {steps: 300, learning_rate: 0.001, warmup_steps: 20, weight_decay: 0.1, ema_decay: 0.98}
judge: {model: small}
metrics: {quality: [], similarity: [resemblyzer]}
