algo:
  num_envs: 8
  expert_episodes: 64
  cloning_updates: 16
  batch_size: 64
  first_log_std: -2.0
  lr: 2e-3
steps: 1e6
