steps: 700_000
algo:
  gamma: 0.8
  tau: 0.05
