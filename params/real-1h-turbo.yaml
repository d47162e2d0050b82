# The first seed of real-1h before a better judge. After real-1h, it trains nothing.
name: real-1h-turbo
corpus: emotiontts # by KAIST and Selvas AI: CC BY-NC-SA, for research only
speakers: [lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfa, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmc, pmd, pmi, pmj, pml]
speaker: lmy
notebooks: [03_fine_tuning, 05_objective_metrics]
arms: [grapheme, phoneme, salt-vcp, salt-n]
split: {train: 1h, spare_text: true, validation: 30, test: 200, reference: 20}
backbone: {bfloat16: true}
training: {steps: 3000, checkpoint_every: 1000, early_checkpoints: [150, 400], weight_decay: 0.3}
checkpoint: last
judge: {model: turbo}
metrics: {quality: [], similarity: []}
