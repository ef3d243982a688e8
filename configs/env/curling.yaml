# @package _global_
env:
  close_jump: true
