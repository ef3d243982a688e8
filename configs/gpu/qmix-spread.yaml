algo:
  num_envs: 128
  updates: 16
  reward_scale: 0.1 # with larger values, some seeds sink into the flat side of the mixer's ELU and stay there
