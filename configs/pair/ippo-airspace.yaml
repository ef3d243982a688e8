# @package _global_
algo:
  critic: head
