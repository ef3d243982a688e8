# @package _global_
defaults:
  - maven-spread
