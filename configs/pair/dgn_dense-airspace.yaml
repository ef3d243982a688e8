env:
  observation: raw
