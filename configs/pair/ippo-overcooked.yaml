algo:
  critic: head
