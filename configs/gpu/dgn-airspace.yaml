algo:
  num_envs: 128
  rollout_steps: 16
  warmup_steps: 8192
  updates: 18
  batch_size: 512
