# @package _global_
steps: 471_040
algo:
  reward_scale: 0.1
  pessimism: 3.0
