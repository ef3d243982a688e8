algo:
  network: commnet
  critic: central
