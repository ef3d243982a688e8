algo:
  critic: coma
