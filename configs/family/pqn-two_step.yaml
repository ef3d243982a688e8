# The known answers are those of uniformly random play, so exploration never falls.
steps: 100_000
algo:
  epsilon_end: 1.0
  last_action: false
  hidden: 32
  rollout_steps: 12
  td_lambda: 0.0
  lr: 3e-3
