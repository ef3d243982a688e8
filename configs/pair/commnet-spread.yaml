# @package _global_
algo:
  hidden: 32
