steps: 9_994_240 # the last whole rollout within ten million
episodes: 512
algo:
  entity_width: 32
  hidden: 96
  norm: batch
  last_action: false
  num_envs: 128
  epochs: 1
  minibatches: 16
  lr: 1e-3
  lr_decay: 0.03
  reward_scale: 10.0
  td_lambda: 0.85
  epsilon_end: 0.01
  epsilon_fraction: 0.02
