# @package _global_
env:
  actions: continuous
