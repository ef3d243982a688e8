# @package _global_
steps: 614_400
algo:
  reward_scale: 0.1
  pessimism: 3.0
