# @package _global_
env:
  synthetic_scenes: 128
algo:
  hidden: 128
  head_layers: 1
  first_log_std: -2.0
  critic: local
  num_envs: 32
  rollout_steps: 48
  fresh_episodes: 32
  epochs: 2
  gamma: 0.97
  entropy_weight: 0.0
  lr: 2e-4
  lr_decay: 0.02
  env_reward: 1.0
  cloning_share: 0.6
  cloning_lr: 2e-3
  anchor_updates: 16
steps: 8e5
