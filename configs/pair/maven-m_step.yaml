# @package _global_
algo:
  diversity_weight: 1.0
