steps: 3_000_000
episodes: 32
validation_episodes: 8
algo:
  channels: [16]
  hidden: 128
  last_action: false
  num_envs: 128
  rollout_steps: 16
  gamma: 0.95
  td_lambda: 0.5
  max_grad_norm: 10.0
  epsilon_end: 0.2
  epsilon_fraction: 0.2
  shaping_fraction: 1.0
