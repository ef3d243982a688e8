steps: 1_500_000
algo:
  network: mlp
  gamma: 0.9
  td_lambda: 0.3
  lr: 3e-3
  mixer_embedding: 16
  mixer_hidden: 32
  tau: 0.02
