algo:
  num_envs: 256
