algo:
  network: dgn
  hidden: 32
  reward: own
  gamma: 0.95
  lr: 3e-3
  epochs: 2
  num_envs: 32
  last_action: false
