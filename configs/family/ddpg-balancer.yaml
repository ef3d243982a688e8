# @package _global_
defaults:
  - ddpg-routing
steps: 400_000
