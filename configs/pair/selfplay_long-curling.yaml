algo:
  hidden: 192
  num_envs: 512
  lr: 7e-4
  pool_size: 20
  pool_additions: 40
steps: 14e6
validation_episodes: 256
when:
  env.control=tick:
    steps: 14e6
    eval_every: 1e6
