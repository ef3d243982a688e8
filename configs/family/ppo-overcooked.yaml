steps: 5_000_000
episodes: 32
validation_episodes: 8
algo:
  channels: [8]
  last_action: false
  lr: 3e-3
  epochs: 2
  td_lambda: 0.8
