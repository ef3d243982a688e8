steps: 768_000
algo:
  hidden: 64
  reward_scale: 0.1
  pessimism: 3.0
when: # the flat world
  env.rules=safe: &flat
    steps: 512_000
    algo:
      hidden: 32
  env.rules=original: *flat
  env.rules=corrected: *flat
  env.separation=sampled: *flat
  env.observation=raw: *flat
