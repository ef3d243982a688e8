env:
  synthetic_scenes: 128
algo:
  hidden: 128
  head_layers: 1
  first_log_std: -2.0
  lr: 2e-3
  lr_decay: 0.03
steps: 1e6
