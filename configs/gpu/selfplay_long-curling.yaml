extends: selfplay-curling
algo:
  num_envs: 2048
