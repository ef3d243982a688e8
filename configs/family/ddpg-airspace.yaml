# @package _global_
steps: 200_000
algo:
  reward: own
  gamma: 0.95
  batch_size: 32
  replay_steps: 30_000
