env:
  close_jump: true
