# The paper's 1-hour comparison on real speech that needs no login. This hour has many speakers; the paper's has one.
name: real-1h
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
# Its Main and Personality parts, less the two who speak dialects, which Whisper rewrites as standard Korean.
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
seeds: [0, 1, 2]
arms: # the main contrast has two more seeds, by the rule in docs/findings.md
  - grapheme
  - {scheme: phoneme, seeds: [0, 1, 2, 3, 4]}
  - salt-vcp
  - {scheme: salt-n, seeds: [0, 1, 2, 3, 4]}
# Without the spare text, the held-out sentences would leave less than an hour.
split: {train: 1h, spare_text: true, validation: 30, test: 200, reference: 20}
backbone: {bfloat16: true}
training: {steps: 3000, checkpoint_every: 1000, early_checkpoints: [150, 400], weight_decay: 0.3}
checkpoint: last
judge: {model: small}
