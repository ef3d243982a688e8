# @package _global_
defaults:
  - q-spread
