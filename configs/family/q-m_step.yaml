steps: 100_000
algo:
  hidden: 32
  lr: 2e-3
  epsilon_end: 0.01
  epsilon_fraction: 0.02
  replay_steps: 11_000
  warmup_steps: 500
  updates: 4
  td_lambda: 0.0
  tau: 0.02
