algo:
  num_envs: 384
  rollout_steps: 16
  minibatches: 12 # as large as a CPU's, and as many in a run
