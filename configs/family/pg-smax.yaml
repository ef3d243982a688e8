steps: 3_000_000
algo:
  reward_scale: 10.0
  network: mlp
