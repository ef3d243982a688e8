algo:
  replay_frames: 30000
