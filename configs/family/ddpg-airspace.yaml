algo:
  read_edges: true
  reward: own
  gamma: 0.95
  replay_frames: 30_000
