"""Computing only the rows that matter, with static shapes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def map_where(function: Callable[[Array], Array], wanted: Array, default: Array, block: int) -> Array:
    """`function(row)` for each row number where `wanted` [rows] is set, and `default` [rows, ...] elsewhere.

    Rows are taken `block` at a time, for as many blocks as they fill, so the cost follows their number.
    """
    rows = len(wanted)
    (order,) = jnp.nonzero(wanted, size=rows + -rows % block, fill_value=rows)

    def fill(number: Array, result: Array) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(order, number * block, block)
        return result.at[chosen].set(jax.vmap(function)(jnp.minimum(chosen, rows - 1)), mode="drop")

    return jax.lax.fori_loop(0, (wanted.sum() + block - 1) // block, fill, default)
