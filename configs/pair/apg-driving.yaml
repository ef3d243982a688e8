env:
  validation_share: 0.0  # a few scenes would pick lucky weights from early in the schedule
  synthetic_scenes: 384
  synthetic_share: 0.45
  bucket_scenes: 512
  collision_penalty: 10.0
  offroad_penalty: 5.0
  self_play: 0.25
  detours: 0.3
  hidden_deadlines: 0.08
algo:
  num_envs: 8
  rollout_steps: 34
  lr: 3e-3
  lr_decay: 0.01
  gamma: 0.98
  weight_decay: 0.12
steps: 7e6
