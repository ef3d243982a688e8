steps: 400_000
algo:
  hidden: 32
  num_envs: 64
  lr: 3e-3
  lr_decay: 0.5
  entropy_weight: 0.1
  epsilon_start: 0.0
  epsilon_end: 0.0
