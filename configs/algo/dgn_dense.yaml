# The published sizes and schedule. An episode there is about 115 steps: 1,002 episodes, 25 updates after each from
# the 40th on, and exploration that falls over 500 of them.
steps: 115_230
algo:
  hidden: 128
  heads: 8
  num_envs: 1
  rollout_steps: 115
  warmup_steps: 4715
  updates: 25
  batch_size: 64
  replay_frames: 115_230 # the published 500,000 are never filled
  lr: 1e-4
  lr_decay: 1.0
  max_grad_norm: null
  gamma: 0.99
  huber_delta: null
  epsilon_fraction: 0.5
