extends: selfplay-curling
when:
  algo.method=search:
    algo:
      replay_rollouts: 12
  algo.method=ppo:
    algo:
      num_envs: 2048
