# @package _global_
defaults:
  - dgn-spread
