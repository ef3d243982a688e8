steps: 3_000_000
algo:
  td_lambda: 0.0
  head_layers: 1
