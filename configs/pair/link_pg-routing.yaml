# @package _global_
steps: 8_000_000
env:
  control: links
