algo:
  network: g2anet
  critic: central
