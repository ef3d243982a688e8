steps: 3_000_000
episodes: 512
algo:
  num_envs: 128
  rollout_steps: 16
  last_action: false
  gamma: 0.95
  td_lambda: 0.5
  lr: 2e-3
  epsilon_fraction: 0.3
  norm: batch
