format: 1
algo:
  name: maddpg
  num_envs: 4
  rollout_steps: 8
  precision: float32
  critic: central
  twin_critics: false
  hidden:
  - 4
  critic_hidden:
  - 4
  reward: team
  read_edges: false
  compress_features: false
  replay_frames: 64
  warmup_steps: 32
  updates: 2
  batch_size: 8
  lr: 0.001
  critic_lr: 0.002
  lr_decay: 0.1
  max_grad_norm: 10.0
  gamma: 0.9
  tau: 0.02
  saturation_weight: 0.001
  noise_theta: 0.2
  noise_sigma: 0.4
  epsilon_end: 0.3
  epsilon_fraction: 0.8
env:
  name: spread
  num_agents: 3
  max_steps: 25
  actions: discrete
  neighbours: 2
seeds: 1
seed: 0
steps: 128
schedule_steps: null
eval_every: 64
validation_episodes: 2
episodes: 4
snapshots: 8
devices: 1
vmap_seeds: null
wandb: null
checkpoint_seconds: 60.0
init: null
versions:
  python: 3.11.7
  jaxmarl_lab: 0.1.0
  jax: 0.10.2
  jaxlib: 0.10.2
  flax: 0.12.8
  optax: 0.2.9
  orbax-checkpoint: 0.12.13
  numpy: 2.4.6
