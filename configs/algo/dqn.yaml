algo:
  layers: 0
