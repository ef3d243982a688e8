algo:
  num_envs: 512
  updates: 96
  batch_size: 256
