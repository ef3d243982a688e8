steps: 1_000_000
algo:
  gamma: 0.8
  lr: 3e-3
  critic_lr: 4e-3
  tau: 0.05
