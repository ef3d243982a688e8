"""Batches on the last axis.

`vmap` puts a batch first, which leaves short rows, such as 8 stones, for a CPU's vector units. With the batch last they
run full.
"""

from collections.abc import Callable
from functools import wraps

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.api import PyTree


def batch_last(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """From a function whose arrays all end in a batch axis, make one for a single example, to be vmapped."""

    @wraps(function)
    def single(*arguments: PyTree) -> PyTree:
        batch_of_one = jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], arguments)
        # An outer `vmap` traces it again, maybe after the block that chose the hardware has ended.
        results = _merging_batches(hardware.pinned(function))(*batch_of_one)
        return jax.tree.map(lambda leaf: leaf[..., 0], results)

    return single


def _merging_batches(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, whose last axis takes in that of any `vmap`."""
    wide = jax.custom_batching.custom_vmap(function)

    @wide.def_vmap
    def merge(size: int, batched: PyTree, *arguments: PyTree) -> tuple[PyTree, PyTree]:
        def fold(leaf: Array, mapped: bool) -> Array:
            leaf = leaf if mapped else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -1).reshape(*leaf.shape[1:-1], -1)

        def unfold(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], leaf.shape[-1] // size, size), -1, 0)

        folded = jax.tree.map(fold, list(arguments), batched)
        results = jax.tree.map(unfold, wide(*folded))
        return results, jax.tree.map(lambda _: True, results)

    return wide


def in_blocks(function: Callable[..., PyTree], most: int) -> Callable[..., PyTree]:
    """Run a batch-last `function` on at most `most` examples at a time, so that it stays within a CPU's cache."""

    def blocked(*arguments: PyTree) -> PyTree:
        size = jax.tree.leaves(arguments)[0].shape[-1]
        if size <= most or hardware.on_gpu():
            return function(*arguments)
        count = -(-size // most)
        width = -(-size // count)

        def cut(leaf: Array) -> Array:
            leaf = jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, count * width - size)], "edge")
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], count, width), -2, 0)

        def join(leaf: Array) -> Array:
            padded = jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)
            return padded[..., :size]

        blocks = jax.tree.map(cut, arguments)
        results = jax.lax.map(lambda block: function(*block), blocks)
        return jax.tree.map(join, results)

    return blocked
