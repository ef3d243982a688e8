algo:
  first_log_std: -2.0
  num_envs: 16
  rollout_steps: 32
  fresh_episodes: 1
  expert_episodes: 64
  batch_size: 32
  critic: head
  epochs: 2
  lr: 5e-4
  gamma: 0.95
  td_lambda: 0.9
  entropy_weight: 0.0
  env_reward: 4.0
  discriminator_hidden: 128
  discriminator_updates: 6
  discriminator_entities: false
  gradient_penalty: 0.01
  cloning_share: 0.25
  cloning_updates: 8
  cloning_lr: 2e-3
  anchor_updates: 4
steps: 1e6
when:
  algo.anchor_updates=0:
    algo:
      lr: 1e-3
      gamma: 0.9
      env_reward: 1.0
