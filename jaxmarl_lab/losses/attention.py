"""The temporal regulariser of DGN (Jiang, Dun, Huang and Lu, 2020)."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def attention_kl(logits: Array, next_logits: Array, common: Array) -> Array:
    """KL(A' ‖ A) between an agent's attention at its next state, A', and now, A; only `logits` has a gradient.

    Arguments are [..., slots], and a slot means the same neighbour in both states. Each softmax runs over the `common`
    slots only, so a neighbour that comes or goes costs nothing. The mean is over the rows that have a common slot.
    """
    chex.assert_equal_shape([logits, next_logits, common])
    now, following = (
        jax.nn.log_softmax(jnp.where(common, scores, -1e9)) for scores in (logits, jax.lax.stop_gradient(next_logits))
    )
    divergence = jnp.where(common, jnp.exp(following) * (following - now), 0.0)
    return divergence.sum() / jnp.maximum(common.any(-1).sum(), 1)
