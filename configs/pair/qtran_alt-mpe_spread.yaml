# @package _global_
defaults:
  - qtran_alt-spread
