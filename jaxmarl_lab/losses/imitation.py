"""Adversarial imitation (Ho and Ermon, 2016). A discriminator's logit is high for what it takes to be the expert's."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import keep, masked_mean

LEAST_DOUBT = 1e-4


def gail_reward(logit: Array) -> Array:
    """-log(max(1 - sigmoid(logit), 1e-4)): 0.693 where the discriminator cannot tell."""
    return jnp.minimum(jax.nn.softplus(logit), -math.log(LEAST_DOUBT))


def gail_loss(policy_logit: Array, policy_mask: Array, expert_logit: Array, expert_mask: Array) -> Array:
    """The discriminator's cross-entropy, in which each side weighs a half however many entries it has."""
    fooled = masked_mean(jax.nn.softplus(keep(policy_logit, policy_mask)), policy_mask)
    missed = masked_mean(jax.nn.softplus(-keep(expert_logit, expert_mask)), expert_mask)
    return (fooled + missed) / 2


def gradient_penalty(slope: Array, mask: Array) -> Array:
    """The mean squared norm of `slope` [..., inputs], the logits' gradient at the expert's inputs."""
    return masked_mean((keep(slope, mask) ** 2).sum(-1), mask)
