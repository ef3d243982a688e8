when:
  algo.method=search:
    algo:
      num_envs: 1024
      minibatches: 32  # as large as a CPU's, and as many in a run
      replay_rollouts: 8
  algo.method=ppo:
    algo:
      num_envs: 1024
      minibatches: 16
  algo.method=ppo env.control=tick:
    algo:
      minibatches: 4
