# @package _global_
steps: 500_000
algo:
  gamma: 0.9
