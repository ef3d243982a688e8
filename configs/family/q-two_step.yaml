# The known answers are those of uniformly random play, so exploration never falls.
steps: 30_000
algo:
  epsilon_end: 1.0
  last_action: false
  lr: 3e-3
  warmup_steps: 500
  hidden: 32
  td_lambda: 0.0
  tau: 0.02
