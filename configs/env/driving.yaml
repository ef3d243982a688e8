# @package _global_
env:
  action: balanced
