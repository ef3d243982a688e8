steps: 3_000_000
episodes: 512
algo:
  hidden: 128
  last_action: false
  num_envs: 256
  td_lambda: 0.5
  epsilon_end: 0.02
  epsilon_fraction: 0.05
