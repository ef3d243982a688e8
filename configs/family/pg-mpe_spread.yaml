# @package _global_
defaults:
  - pg-spread
