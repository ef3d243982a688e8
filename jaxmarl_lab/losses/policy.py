"""Policy gradients. A `mask` covers the leading axes of its arrays, and what it leaves out may hold anything."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import chosen, keep, masked_mean, spread_over


def masked_policy(logits: Array, available: Array, epsilon: Array | float = 0.0) -> Array:
    """(1 - epsilon) × the softmax over the available actions + epsilon spread evenly over them.

    Arguments are [..., actions]. A row with no available action is all zero.
    """
    softmax = jax.nn.softmax(jnp.where(available, logits, -1e9))
    even = 1 / jnp.maximum(available.sum(-1, keepdims=True), 1)
    return jnp.where(available, (1 - epsilon) * softmax + epsilon * even, 0.0)


def policy_gradient_loss(log_prob: Array, advantage: Array, mask: Array) -> Array:
    """The mean of -advantage × log_prob; only `log_prob` has a gradient. Agents may share one advantage."""
    advantage = jax.lax.stop_gradient(spread_over(advantage, log_prob))
    return -masked_mean(keep(advantage, mask) * keep(log_prob, mask), mask)


def counterfactual_advantage(q: Array, policy: Array, action: Array) -> Array:
    """COMA's Q(action) - Σ policy × Q (Foerster et al., 2018), from [..., actions] with the others' actions held."""
    return chosen(q, action) - (policy * jnp.where(policy > 0, q, 0.0)).sum(-1)


def probability_ratio(log_prob: Array, old_log_prob: Array, mask: Array) -> Array:
    """The new probability over the old, and 1 outside `mask`. HAPPO weighs an advantage by the earlier agents'."""
    return jnp.exp(keep(log_prob - jax.lax.stop_gradient(old_log_prob), mask))


def ppo_loss(log_prob: Array, old_log_prob: Array, advantage: Array, mask: Array, clip: Array | float) -> Array:
    """Minus the clipped surrogate of Schulman et al. (2017); only `log_prob` has a gradient."""
    ratio = probability_ratio(log_prob, old_log_prob, mask)
    advantage = keep(jax.lax.stop_gradient(spread_over(advantage, log_prob)), mask)
    return -masked_mean(jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage), mask)


def clipped_value_loss(value: Array, old_value: Array, target: Array, mask: Array, clip: Array | float) -> Array:
    """The mean squared error of `value`, which gains nothing by moving further than `clip` from `old_value`."""
    old_value, target = jax.lax.stop_gradient((keep(old_value, mask), keep(target, mask)))
    value = keep(value, mask)
    held = old_value + jnp.clip(value - old_value, -clip, clip)
    return masked_mean(jnp.maximum((value - target) ** 2, (held - target) ** 2), mask)


def temperature_loss(log_temperature: Array, entropy: Array, target_entropy: Array | float, mask: Array) -> Array:
    """SAC's (Haarnoja et al., 2018): it raises `log_temperature` while the mean entropy is below its target."""
    return log_temperature * masked_mean(jax.lax.stop_gradient(entropy - target_entropy), mask)


def group_advantages(reward: Array, softening: Array | float = 0.3) -> Array:
    """Rewards [..., group] less their group's mean, over its deviation plus `softening` times the mean deviation.

    Without softening, a group in which nothing matters would count as much as any.
    """
    centred = reward - reward.mean(-1, keepdims=True)
    deviation = jnp.sqrt((centred**2).mean(-1, keepdims=True))
    return centred / (deviation + softening * deviation.mean() + 1e-30)
