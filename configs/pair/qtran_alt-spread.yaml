steps: 2_000_000
algo:
  hidden: 32
  gamma: 0.8
  epsilon_fraction: 0.8
  opt_weight: 0.1
  nopt_weight: 0.003
  tau: 0.1
  lr: 5e-3
