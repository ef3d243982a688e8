steps: 4_000_000
env:
  control: links
