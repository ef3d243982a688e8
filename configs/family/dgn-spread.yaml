steps: 500_000
algo:
  gamma: 0.9
