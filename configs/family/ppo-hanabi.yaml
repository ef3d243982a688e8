steps: 3_000_000
episodes: 512
algo:
  hidden: 128
  last_action: false
  num_envs: 256
  lr: 1e-3
  epochs: 2
  minibatches: 8
  td_lambda: 0.9
