# Checks that everything runs, in a minute or two. Its voices learn next to nothing.
name: tiny
corpus: "practice:30"
arms: [phoneme, salt-n]
split: {train: 20s, validation: 3, test: 3, reference: 2}
backbone: {channels: 32}
training: {steps: 40, checkpoint_every: 20, batch_frames: 600, warmup_steps: 5}
judge: {model: tiny}
