algo:
  num_envs: 128
  updates: 16
