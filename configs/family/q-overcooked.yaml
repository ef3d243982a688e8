algo:
  channels: [8]
