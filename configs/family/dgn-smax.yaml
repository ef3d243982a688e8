steps: 500_000
algo:
  reward_scale: 10.0
  gamma: 0.97
