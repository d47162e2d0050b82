# The bundled voice: `make voice` trains it on the recordings of kss-10min and on EmotionTTS.
name: voice
corpus: [kss, emotiontts] # both CC BY-NC-SA; EmotionTTS is for research only
# Not pfo and pfp, who speak dialects, nor pfa and pmc, on whom `adapt` is measured.
speakers: [KSS, lmy, kih, ada, adb, adc, add, ava, avb, avc, avd, pfb, pfc, pfd, pfi, pfl, pfm, pma, pmb, pmd, pmi, pmj, pml]
speaker: KSS
arms: [salt-n]
notebooks: [03_fine_tuning, 05_objective_metrics]
checkpoint: last
split:
  train: ["1_0000..1_0139", "1_0160..1_0199", "4_5132..4_5134", "ada00001..pml00030"]
  reference: ["1_0140..1_0159"]
  validation: 50
  test: 200
backbone:
  channels: 256
  encoder_blocks: 4
  decoder_blocks: 3
  encoder_dropout: 0.2
  decoder_dropout: 0.1
  intonation_channels: 64
  phrase_breaks: true
  bfloat16: true
  slowdown: 1.05
  pitch_range: 1.4
  evenness: 0.3
  stand_ins: {ㅒ: ㅖ, ㅞ: ㅚ} # too rare to be learned; Seoul speakers say each pair alike
training:
  steps: 6000
  checkpoint_every: 2000
  learning_rate: 0.004
  weight_decay: 0.15
  ema_decay: 0.998
  main_speaker_share: 0.1
  main_speaker_final_share: 0.2
vocoder: hifigan
judge: {model: small}
