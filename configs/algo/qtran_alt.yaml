algo:
  mixer: qtran_alt
