steps: 3_000_000
algo:
  num_envs: 64
  rollout_steps: 0 # the copies' episodes run in step, so a shorter rollout would hold only one part of them
  gamma: 0.9
  td_lambda: 0.3
  lr: 2e-3
  epsilon_end: 0.1
