# @package _global_
algo:
  reward_scale: 0.1
