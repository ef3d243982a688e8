steps: 2_000_000
algo:
  latents: 4
  diversity_weight: 0.001
  latent_lr: 3e-3
