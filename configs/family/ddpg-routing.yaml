steps: 2_500_000
env:
  relative: true
algo:
  gamma: 0
  updates: 48
  saturation_weight: 0.004
  noise_sigma: 0.6
  epsilon_end: 0.2
  compress_features: true
  num_envs: 128
  replay_frames: 200_000
  rollout_steps: 16
  critic_hidden: [128, 128]
when:
  env.actions=DELTA:
    algo:
      gamma: 0.9
