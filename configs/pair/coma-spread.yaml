steps: 5_000_000
algo:
  num_envs: 16
  lr: 1e-3
  gamma: 0.7
  td_lambda: 0.8
  critic_lr: 5e-3
  critic_hidden: 64
  tau: 1.0
  entropy_weight: 1.0
