# Does less speech widen the gap? Three schemes on 2, 5 and 15 minutes of one speaker. It takes hours;
# `--arm NAME --seed N` does one run, and its counts are kept. The arms of 5 minutes are those of `schemes`.
name: scaling
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
# Only lmy is trained on. The others lend their sentences, so that the test is that of real-1h.
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
notebooks: [07_controls]
checkpoint: last
seeds: [0, 1, 2]
arms:
  - grapheme
  - phoneme
  - salt-n
  - {name: grapheme-5min, scheme: grapheme, speech: 5min}
  - {name: phoneme-5min, scheme: phoneme, speech: 5min}
  - {name: salt-n-5min, scheme: salt-n, speech: 5min}
  - {name: grapheme-2min, scheme: grapheme, speech: 2min}
  - {name: phoneme-2min, scheme: phoneme, speech: 2min}
  - {name: salt-n-2min, scheme: salt-n, speech: 2min}
comparisons:
  - [grapheme-5min, phoneme-5min]
  - [salt-n-5min, phoneme-5min]
  - [grapheme-2min, phoneme-2min]
  - [salt-n-2min, phoneme-2min]
split: {train: 15min, spare_text: true, validation: 30, test: 200, reference: 20}
backbone: {bfloat16: true}
training: {steps: 1500, checkpoint_every: 1500}
judge: {model: small}
