# @package _global_
defaults:
  - coma-spread
