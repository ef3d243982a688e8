steps: 1_024_000
algo:
  num_envs: 256
  rollout_steps: 16
  warmup_steps: 8192
  replay_frames: 12_288
  updates: 19
  batch_size: 512
  tau: 0.035
