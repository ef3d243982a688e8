# @package _global_
env:
  synthetic_scenes: 128
algo:
  hidden: 128
  head_layers: 1
  first_log_std: -2.0
  lr: 2e-3
  lr_decay: 0.02
  cloning_updates: 32
steps: 6e5
eval_every: 1e5
