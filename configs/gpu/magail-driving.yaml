algo:
  num_envs: 96
  fresh_episodes: 4
  minibatches: 8
  cloning_updates: 16
