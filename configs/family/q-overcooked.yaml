steps: 1_500_000
episodes: 32
validation_episodes: 8
algo:
  channels: [8]
  network: mlp
  last_action: false
  num_envs: 32
  rollout_steps: 32
  updates: 4
  lr: 2e-3
  tau: 0.02
  gamma: 0.95
  td_lambda: 0.5
  epsilon_end: 0.2
  shaping_fraction: 1.0
