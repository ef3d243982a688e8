algo:
  num_envs: 1024
  minibatches: 16  # as large as a CPU's, and as many in a run
when:
  env.control=tick:
    algo:
      minibatches: 4
