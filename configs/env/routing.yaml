# @package _global_
episodes: 256
validation_episodes: 256
