"""Temporal-difference learning of action values."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxmarl_lab.losses.masks import keep, masked_mean
from jaxmarl_lab.losses.returns import one_step_returns


def greedy_action(q: Array, available: Array | None = None) -> Array:
    """The best available action, and the lowest on a tie. `q` and `available` are [..., actions]."""
    return jnp.argmax(q if available is None else jnp.where(available, q, -jnp.inf), -1)


def double_q_value(q_online: Array, q_target: Array, available: Array | None = None) -> Array:
    """The target network's value of the online network's greedy action (van Hasselt et al., 2016).

    Arguments are [..., actions]. Pass the target's values twice for plain Q-learning. With no action available the
    value is zero.
    """
    chex.assert_equal_shape([q_online, q_target])
    value = jnp.take_along_axis(q_target, greedy_action(q_online, available)[..., None], -1)[..., 0]
    return value if available is None else jnp.where(available.any(-1), value, 0.0)


def q_loss(
    q_taken: Array,
    reward: Array,
    discount: Array,
    next_value: Array,
    mask: Array,
    huber_delta: Array | float | None = None,
    pessimism: Array | float = 1.0,
) -> Array:
    """Mean of (reward + discount * next_value - q_taken)² over the entries in `mask`; only `q_taken` has a gradient.

    The arrays share one shape. `discount` is gamma to the power of the steps until `next_value`, or zero where the
    agent terminated; a time limit does not zero it. Past `huber_delta` the square continues as a straight line.
    A target below `q_taken` counts `pessimism` times, so above 1 the values learn a low expectile, not the mean.
    """
    chex.assert_equal_shape([q_taken, reward, discount, next_value, mask])
    return td_loss(q_taken, one_step_returns(reward, discount, next_value), mask, huber_delta, pessimism)


def td_loss(
    value: Array,
    target: Array,
    mask: Array,
    huber_delta: Array | float | None = None,
    pessimism: Array | float | None = None,
    weight: Array | None = None,
) -> Array:
    """Mean of (target - value)² where `mask`, over the leading axes, is set; only `value` has a gradient.

    `huber_delta` and `pessimism` are as in `q_loss`. A `weight`, which broadcasts to `value`, is each entry's.
    """
    chex.assert_equal_shape([value, target])
    error = keep(jax.lax.stop_gradient(target) - value, mask)  # before squaring, or a NaN reaches the gradient
    squared = error**2 if huber_delta is None else 2 * optax.huber_loss(error, delta=huber_delta)
    if pessimism is not None:
        squared = jnp.where(error < 0, pessimism * squared, squared)
    return masked_mean(squared if weight is None else weight * squared, mask)
