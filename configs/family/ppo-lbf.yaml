steps: 2_000_000
episodes: 512
algo:
  num_envs: 128
  last_action: false
  lr: 3e-3
  epochs: 2
  td_lambda: 0.8
