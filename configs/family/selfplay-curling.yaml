env:
  control: throw
algo:
  network: mlp
  critic: central
  hidden: 128
  head_layers: 1
  last_action: false
  num_envs: 256
  rollout_steps: 17  # a game and its reset
  epochs: 3
  gamma: 1.0
  td_lambda: 0.7
  waiting_lambda: 0.5
  entropy_weight: 0.0
  value_clip: null
  lr: 1e-3
  lr_decay: 0.05
  learner_share: 0.5
  pool_size: 10
steps: 3.6e6
validation_episodes: 128
episodes: 512
when:
  env.control=tick:
    algo:
      network: gru
      hidden: 64
      head_layers: 0
      last_action: true
      num_envs: 64
      rollout_steps: 128
      epochs: 2
      gamma: 0.999
      td_lambda: 0.98
      waiting_lambda: 1.0
      first_log_std: -2.0  # wider turns add up to a random walk
      opponents: mirror
    steps: 2.4e6
    eval_every: 4e5
    validation_episodes: 32
    episodes: 64
    snapshots: 4
