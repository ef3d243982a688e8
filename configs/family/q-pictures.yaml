algo:
  replay_steps: 30000
