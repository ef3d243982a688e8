validation_episodes: 256
when:
  algo.method=search:
    algo:
      hidden: 192
      play_simulations: 1024
      entry_simulations: 4096
      replay_rollouts: 48
    steps: 1566720  # 360 rollouts
    eval_every: 391680
    validation_episodes: 128
  algo.method=imitation:
    algo:
      hidden: 192
    steps: 81.92e6
    eval_every: 8.192e6
  algo.method=ppo:
    algo:
      hidden: 192
      num_envs: 512
      lr: 7e-4
      pool_size: 20
      pool_additions: 40
    steps: 14e6
  algo.method=ppo env.control=tick:
    steps: 14e6
    eval_every: 1e6
