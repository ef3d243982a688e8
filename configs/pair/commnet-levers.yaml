steps: 200_000
algo:
  critic: none
