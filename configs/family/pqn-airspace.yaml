algo:
  network: dgn
  hidden: 32
  mixer: none
  reward: own
  gamma: 0.95
  td_lambda: 0.5
  reward_scale: 0.1
  lr: 3e-3
  num_envs: 32
  last_action: false
