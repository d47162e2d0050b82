# SALT-N against its controls and the usual baselines, on five minutes of one speaker. It takes hours;
# `--arm NAME --seed N` does one run, and its counts are kept.
name: schemes
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
# Only lmy is trained on. The others lend their sentences, so that the test is that of real-1h.
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
notebooks: [01_corpus_statistics, 02_tokenizers, 07_controls]
checkpoint: last
seeds: [0, 1, 2]
arms:
  - grapheme
  - phoneme
  - salt-n
  - salt-vcp
  - control # SALT-N's token frequencies, without their meaning
  - no-silent # phoneme without the silent ㅇ, which leaves ㅇ one sound, as SALT-N does
  - positional
  - ipa
  - syllable
  - bpe
  - acoustic # the three splits that best predict the training speech
comparisons:
  - [salt-n, control]
  - [salt-n, no-silent]
  - [salt-n, acoustic]
split: {train: 5min, spare_text: true, validation: 30, test: 200, reference: 20}
backbone: {bfloat16: true}
training: {steps: 1500, checkpoint_every: 1500}
judge: {model: small}
