# @package _global_
defaults:
  - g2anet-spread
