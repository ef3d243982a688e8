env:
  control: throw
algo:
  method: search
  network: mlp
  hidden: 128
  head_layers: 1
  num_envs: 256
  rollout_steps: 17  # a game and its reset
  gamma: 1.0
  td_lambda: 0.7
  lr: 1e-3
  lr_decay: 0.05
validation_episodes: 128
episodes: 512
when:
  env.control=tick:
    algo: {method: imitation}
  env.reward=shaped: &by_ppo  # the model and the teacher's practice know only the score
    algo: {method: ppo}
  env.reward=competition: *by_ppo
  env.observation=state: *by_ppo
  env.control=tick env.rasters=image: *by_ppo
  algo.method=search:
    env:
      crowded: 0.5
      point_reward: 0.5
    algo:
      opponents: mirror
      epochs: 8
      stray: 0.15
      sparring: 0.5
      replay_rollouts: 32
      td_lambda: 0.5
      minibatches: 8
      lr: 2e-3
      max_grad_norm: 10.0
    steps: 870400  # 200 rollouts
    eval_every: 174080
    snapshots: 4
  algo.method=imitation:
    env:
      rasters: stones
      crowded: 0.3
    algo:
      opponents: mirror
      rollout_steps: 32
      epochs: 1
      minibatches: 8
      td_lambda: 0.95
      first_log_std: -2.0
      lr: 2e-3
      lr_decay: 0.02
      max_grad_norm: 1.0
    steps: 20.48e6
    eval_every: 2.048e6
    validation_episodes: 256
    snapshots: 4
  algo.method=ppo:
    algo:
      critic: central
      last_action: false
      epochs: 3
      waiting_lambda: 0.5
      entropy_weight: 0.0
      value_clip: null
      learner_share: 0.5
      pool_size: 10
    steps: 3.6e6
  algo.method=ppo env.control=tick:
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
