# @package _global_
defaults:
  - iql-spread
