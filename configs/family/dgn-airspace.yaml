steps: 512_000
algo:
  reward_scale: 0.1
  pessimism: 3.0
