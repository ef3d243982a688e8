steps: 1_500_000
eval_every: 1_500_000  # NSFNET is soon as good as it gets, so it cannot pick the policy that is best on larger networks
episodes: 64
validation_episodes: 32
env:
  problem: auto
  control: links
algo:
  num_envs: 128
  hidden: 32
  layers: 1
  lr: 3e-3
  entropy_weight: 0.03
when:
  env.problem=original:
    steps: 4_000_000
    eval_every: null
    episodes: 256
    validation_episodes: 256
    algo:
      num_envs: 256
      hidden: 48
      layers: 3
      lr: 1.5e-3
      entropy_weight: 0
