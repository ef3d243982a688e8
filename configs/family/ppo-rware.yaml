steps: 5_000_000
algo:
  num_envs: 128
  rollout_steps: 64
  lr: 2e-3
  epochs: 2
  minibatches: 8
  td_lambda: 0.9
  actions: sampled # greedy robots lock each other in
