# @package _global_
steps: 700_000
algo:
  reward_scale: 0.1
