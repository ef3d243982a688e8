# @package _global_
algo:
  td_lambda: 0.0
  head_layers: 1
