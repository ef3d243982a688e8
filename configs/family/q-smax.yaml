# @package _global_
steps: 1_000_000
algo:
  reward_scale: 10.0
  num_envs: 32
  rollout_steps: 32
  updates: 4
  td_lambda: 0.6
  lr: 2e-3
