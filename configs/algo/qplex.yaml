algo:
  mixer: qplex
