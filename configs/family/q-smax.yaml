steps: 1_500_000
algo:
  network: mlp
  reward_scale: 10.0
  num_envs: 32
  rollout_steps: 32
  updates: 4
  lr: 2e-3
  tau: 0.02
  replay_precision: float16
