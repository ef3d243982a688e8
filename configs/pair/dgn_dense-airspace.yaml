env:
  rules: safe
  observation: raw
