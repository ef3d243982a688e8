"""Two hints for XLA on a CPU, which change no value. Together they make a step of the twin three times as quick."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.trees import Tree

LANES = 16


def widened(tree: Tree) -> Tree:
    """With the last axis of each leaf filled up with zeros to whole vector registers, and `stored`."""
    if hardware.on_gpu():
        return tree
    return jax.tree.map(lambda leaf: _extended(leaf, leaf.shape[-1] + -leaf.shape[-1] % LANES), tree)


def stored(tree: Tree) -> Tree:
    """Worked out once. XLA would otherwise repeat all that leads up to a leaf in each loop that reads it."""
    return tree if hardware.on_gpu() else jax.tree.map(lambda leaf: _extended(leaf, leaf.shape[-1]), tree)


def _extended(leaf: Array, width: int) -> Array:
    """XLA does not repeat a `pad`, and the barrier keeps it from seeing that the slice undoes it."""
    padded = jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, max(width - leaf.shape[-1], 1))])
    return jax.lax.optimization_barrier(padded)[..., :width]
