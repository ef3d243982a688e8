# @package _global_
defaults:
  - qtran-spread
