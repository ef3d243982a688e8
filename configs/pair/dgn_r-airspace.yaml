# @package _global_
defaults:
  - dgn-airspace
