env:
  actions: continuous
