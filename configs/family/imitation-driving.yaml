env:
  observation: route
  practice_cast: clip
  practice_cars: 12
  practice_steps: 200
  random_goals: 0.6
  start_noise: 0.5
  time_warp: 0.25
  synthetic_scenes: 128
  synthetic_share: 0.15
algo:
  hidden: 128
  entity_width: 32
  lr_decay: 0.03
