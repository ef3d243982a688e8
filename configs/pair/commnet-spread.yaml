algo:
  hidden: 32
