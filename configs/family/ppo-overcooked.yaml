steps: 1_000_000
algo:
  lr: 3e-3
  td_lambda: 0.8
