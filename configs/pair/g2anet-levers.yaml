# @package _global_
algo:
  critic: none
