# @package _global_
steps: 400_000
algo:
  num_envs: 64
  lr: 3e-3
  entropy_weight: 0.02
  epsilon_start: 0.0
  epsilon_end: 0.0
