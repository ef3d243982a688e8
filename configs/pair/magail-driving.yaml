algo:
  first_log_std: -2.0
  num_envs: 32
  rollout_steps: 50
  fresh_episodes: 2
  expert_episodes: 64
  batch_size: 32
  critic: head
  epochs: 2
  gamma: 0.97
  entropy_weight: 0.0
  env_reward: 1.0
  gradient_penalty: 0.02
  discriminator_updates: 8
  discriminator_entities: false
steps: 1e6
