# @package _global_
defaults:
  - q-two_step
