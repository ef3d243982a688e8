algo:
  critic: central_head
