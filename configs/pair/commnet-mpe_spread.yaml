# @package _global_
defaults:
  - commnet-spread
