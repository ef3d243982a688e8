# @package _global_
episodes: 512
