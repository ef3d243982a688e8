steps: 200_000
algo:
  network: dgn
  hidden: 32
  gamma: 0.95
  reward_scale: 0.1
  lr: 3e-3
  last_action: false
  rollout_steps: 16
  replay_steps: 30_000
  batch_size: 16
  updates: 4
  td_lambda: 0.5
  tau: 0.02
