# @package _global_
steps: 160_000
algo:
  diversity_weight: 1.0
  latent_entropy: 0.1
  latent_lr: 5e-4
