"""Small operations on pytrees of arrays."""

import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Tree = TypeVar("Tree")


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf, with `condition` over the leading axes."""

    def where(left: Array, right: Array) -> Array:
        return jnp.where(condition.reshape(condition.shape + (1,) * (jnp.ndim(left) - condition.ndim)), left, right)

    return jax.tree.map(where, if_true, if_false)


def size_in_bytes(tree: Any) -> int:
    """Works on shapes from `jax.eval_shape` too."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
