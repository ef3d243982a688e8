algo:
  critic: central
