steps: 1_000_000
algo:
  gamma: 0.9
  lr: 3e-3
  td_lambda: 0.8
  normalise_observations: true
