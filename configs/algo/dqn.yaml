layers: 0
