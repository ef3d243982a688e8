# @package _global_
env:
  observation: raw
