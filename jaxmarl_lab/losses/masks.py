"""Masks. Entries are selected before any product, log or square, because 0 × NaN is NaN in a gradient too."""

import jax.numpy as jnp
from jax import Array


def spread_over(leading: Array, like: Array) -> Array:
    """Repeat `leading` over the axes that `like` has after it."""
    leading = jnp.asarray(leading)
    return jnp.broadcast_to(leading.reshape(leading.shape + (1,) * (jnp.ndim(like) - leading.ndim)), jnp.shape(like))


def keep(values: Array, mask: Array | None) -> Array:
    """`values` where `mask`, over their leading axes, is set, and zero elsewhere."""
    return values if mask is None else jnp.where(spread_over(mask, values), values, 0.0)


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean of `values` where `mask`, over their leading axes, is set; zero if it is set nowhere."""
    return keep(values, mask).sum() / jnp.maximum(spread_over(mask, values).sum(), 1)


def chosen(values: Array, action: Array) -> Array:
    """The entries of `values` [..., actions] at `action` [...]."""
    return jnp.where(action[..., None] == jnp.arange(values.shape[-1]), values, 0.0).sum(-1)
