env:
  collision_penalty: 5.0
  offroad_penalty: 5.0
  self_play: 0.2
  detours: 0.3
algo:
  num_envs: 8
  rollout_steps: 34
  lr: 3e-3
  gamma: 0.98
  weight_decay: 0.25
steps: 1e6
