"""The two losses that MAVEN (Mahajan et al., 2019) adds to QMIX. `logits` are [..., latents], the rest [...]."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import chosen, keep, masked_mean
from jaxmarl_lab.losses.policy import policy_gradient_loss


def discriminator_loss(logits: Array, latent: Array, mask: Array) -> Array:
    """The cross-entropy of guessing each episode's latent from its behaviour."""
    return -masked_mean(chosen(jax.nn.log_softmax(keep(logits, mask)), latent), mask)


def latent_policy_loss(
    logits: Array, latent: Array, episode_return: Array, mask: Array, entropy_weight: Array | float
) -> Array:
    """REINFORCE on the choice of each episode's latent, with the mean return as the baseline and an entropy bonus."""
    log_p = jax.nn.log_softmax(keep(logits, mask))
    advantage = episode_return - masked_mean(episode_return, mask)
    entropy = masked_mean(-(jnp.exp(log_p) * log_p).sum(-1), mask)
    return policy_gradient_loss(chosen(log_p, latent), advantage, mask) - entropy_weight * entropy
