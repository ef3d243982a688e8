algo:
  mixer: vdn
