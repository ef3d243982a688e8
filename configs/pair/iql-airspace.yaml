# @package _global_
algo:
  reward: own
