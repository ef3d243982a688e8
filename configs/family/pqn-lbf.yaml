steps: 6_000_000
episodes: 512
algo:
  hidden: 128
  num_envs: 128
  rollout_steps: 16
  last_action: false
  gamma: 0.97
  td_lambda: 0.8
  lr: 2e-3
  epsilon_end: 0.1
  epsilon_fraction: 0.3
