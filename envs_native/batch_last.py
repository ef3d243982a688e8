"""Batches on the last axis.

`vmap` puts a batch first, which leaves short rows, such as 8 stones, for a CPU's vector units. With the batch last they
run full.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def batch_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """From a function whose arrays all have a last axis of lanes, make one for a single lane that `vmap` feeds."""
    wide = jax.custom_batching.custom_vmap(function)

    @wide.def_vmap
    def merge(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def fold(leaf: Array, mapped: bool) -> Array:
            leaf = leaf if mapped else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -1).reshape(*leaf.shape[1:-1], -1)

        def unfold(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], -1, size), -1, 0)

        results = jax.tree.map(unfold, wide(*jax.tree.map(fold, list(arguments), batched)))
        return results, jax.tree.map(lambda _: True, results)

    @wraps(function)
    def single(*arguments: Any) -> Any:
        results = wide(*jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], arguments))
        return jax.tree.map(lambda leaf: leaf[..., 0], results)

    return single


def in_blocks(function: Callable[..., Any], most: int) -> Callable[..., Any]:
    """`function` of lanes, run on at most `most` of them at a time, so that its work stays within a CPU's cache."""

    def blocked(*arguments: Any) -> Any:
        lanes = jax.tree.leaves(arguments)[0].shape[-1]
        if lanes <= most or jax.default_backend() != "cpu":
            return function(*arguments)
        count = -(-lanes // most)
        width = -(-lanes // count)

        def cut(leaf: Array) -> Array:
            leaf = jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, count * width - lanes)], "edge")
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], count, width), -2, 0)

        results = jax.lax.map(lambda block: function(*block), jax.tree.map(cut, arguments))
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)[..., :lanes], results)

    return blocked
