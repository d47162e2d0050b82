# KSS + EmotionTTS, small voice, source-filter, whisper-small
name: tacotron2
speakers: all
speaker: KSS
prepare_audio: true
check_transcripts: false
split:
  seed: 0
  train: all
  validation: [1_0120..1_0129, lmy01001..lmy01010]
  test: [1_0140..1_0159, lmy01039, lmy01042, lmy01049, lmy02005, lmy02045, lmy02060,
    lmy02081, lmy02093, lmy02103, lmy02120, lmy02124, lmy02131, lmy02151, lmy02156,
    lmy02181, lmy02183, lmy02187, lmy02219, lmy02223, lmy02243]
  reference: 1
  spare_text: false
arms: []
seeds: [0]
g2p: standard
lexicon: {}
backbone:
  kind: small
  members: 1
  channels: 128
  states: 6
  encoder_blocks: 3
  decoder_blocks: 2
  encoder_dropout: 0.3
  decoder_dropout: 0.15
  intonation_channels: 0
  bfloat16: false
  align_tags: true
  slowdown: 1.25
  pitch_range: 1.3
  pitch_smoothing: 1.5
  contrast: 0.25
  evenness: 0.0
  stand_ins: {}
training:
  steps: 4000
  checkpoint_every: 1000
  early_checkpoints: []
  batch_frames: 100000
  batch_utterances: 8
  micro_batches: 1
  learning_rate: 0.001
  warmup_steps: 20
  decay: {zero_at: 5000}
  weight_decay: 0.01
  max_gradient_norm: 1.0
  ema_decay: 0.99
  main_speaker_share: 0.5
  main_speaker_final_share: 0.5
vocoder: {kind: source-filter, weights: charactr/vocos-mel-24khz}
judge: {model: small, sweep_model: null, padding: auto, precision: auto}
metrics:
  quality: [distillmos]
  similarity: [resemblyzer]
  weights: {}
  seed: 0
  repeats: 5
  rated_sentences: 15
  ratings: null
  rating_columns: {}
checkpoint: last
comparisons: []
notebooks: [01_corpus_statistics, 02_tokenizers, 03_fine_tuning, 04_checkpoint_sweep,
  05_objective_metrics, 06_mos_analysis]
paper_results: null
estimate_for: []
needs_gpu: false
changed_code: redo
from_counts: false
tensorboard: false
threads: 1
hifigan:
  generator: source-filter
  channels: 24
  upsampling: [8, 8, 4]
  kernels: [3]
  dilations: [1, 2, 4, 1]
  periods: [2, 3, 5, 7, 11]
  discriminator_channels: [8, 16, 32]
  period_samples: 2048
  spectrogram_channels: 16
  segment_frames: 32
  adversarial_from: 1
  mel_weight: 5.0
  period_weight: 0.2
  feature_weight: 0.0
  penalty_weight: 10.0
  bfloat16: false
predicted_by: practice
# Finished: saltlib vocoder
