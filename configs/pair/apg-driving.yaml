env:
  observation: route
  practice_cast: clip
  practice_cars: 12
  practice_steps: 200
  start_noise: 0.5
  synthetic_scenes: 128
  synthetic_share: 0.2
  collision_penalty: 3.0
algo:
  num_envs: 16
  hidden: 128
  entity_width: 32
  lr: 2e-3
  lr_decay: 0.03
steps: 1e6
