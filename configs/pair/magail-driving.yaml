env:
  synthetic_scenes: 128
algo:
  hidden: 128
  head_layers: 1
  first_log_std: -2.0
  num_envs: 32
  rollout_steps: 49  # a practice episode and its reset
  fresh_episodes: 32
  epochs: 2
  gamma: 0.97
  entropy_weight: 0.0
  lr_decay: 0.03
  env_reward: 1.0
  gradient_penalty: 0.02
  cloning_share: 0.5
  cloning_lr: 2e-3
  anchor_updates: 8
steps: 1e6
