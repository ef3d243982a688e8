algo:
  num_envs: 256
  rollout_steps: 16
  minibatches: 8
