algo:
  mixer: qtran
