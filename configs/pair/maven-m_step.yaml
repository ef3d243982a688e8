steps: 120_000
algo:
  latents: 64
  epsilon_end: 0.05
  diversity_weight: 1.0
  latent_entropy: 0.1
  latent_lr: 5e-4
