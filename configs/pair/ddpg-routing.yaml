steps: 2_000_000
algo:
  hidden: [128, 128]
  gated_critic: true
  reward_knee: 0.3
  saturation_weight: 0.0002
  lr: 3e-4
  noise_sigma: 0.7
  epsilon_end: 0.3
when:
  env.actions=DELTA:
    algo:
      reward_knee: null  # it keeps the best action of one step, but not the best sum over several
