# @package _global_
env:
  control: throw
algo:
  network: mlp
  critic: central
  hidden: 128
  head_layers: 1
  last_action: false
  num_envs: 512
  rollout_steps: 17
  epochs: 3
  minibatches: 4
  gamma: 1.0
  td_lambda: 0.7
  waiting_lambda: 0.5
  entropy_weight: 0.0
  value_clip: null
  lr: 1e-3
  learner_share: 0.5
steps: 5e6
validation_episodes: 128
episodes: 512
