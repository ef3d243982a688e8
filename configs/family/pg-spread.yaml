steps: 1_000_000
algo:
  network: mlp
  gamma: 0.9
  lr: 3e-3
  td_lambda: 0.6
