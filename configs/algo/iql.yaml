algo:
  mixer: none
