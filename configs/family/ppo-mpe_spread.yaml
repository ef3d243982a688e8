# @package _global_
defaults:
  - ppo-spread
