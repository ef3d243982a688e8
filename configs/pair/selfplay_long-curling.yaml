# @package _global_
algo:
  hidden: 192
  num_envs: 512
  lr: 5e-4
  entropy_weight: 0.003
  pool_size: 40
  snapshots: 40
steps: 15e6
validation_episodes: 256
when:
  env.control=tick:
    steps: 30e6
    eval_every: 2e6
