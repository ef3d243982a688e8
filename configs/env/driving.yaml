env:
  action: balanced
