steps: 3_000_000
episodes: 512
algo:
  network: mlp
  last_action: false
  num_envs: 32
  rollout_steps: 32
  updates: 4
  lr: 2e-3
  tau: 0.02
  gamma: 0.97
  td_lambda: 0.8
  reward_scale: 10.0
  epsilon_end: 0.1
