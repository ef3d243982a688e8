"""Small operations on pytrees of arrays."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import PyTree as PyTree

Tree = TypeVar("Tree")
Params: TypeAlias = Any
"""A policy's or a learner's weights."""
OptState: TypeAlias = Any
"""An optax state."""
Hidden: TypeAlias = Any
"""A network's recurrent state, or None."""
Carry: TypeAlias = Any
"""All that a policy takes from one step to the next."""
Batch: TypeAlias = Any
"""What a learner's loss takes."""
Logs = dict[str, Array]
"""Scalars for train.csv. A NaN is not logged."""


def take(tree: Tree, index: Any) -> Tree:
    """Index the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def concatenate(trees: Sequence[Tree]) -> Tree:
    """Along the leading axis of every leaf, on the host."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def with_rows(shapes: Tree, count: int) -> Tree:
    """Shapes from `jax.eval_shape`, with a leading axis of another length."""
    return jax.tree.map(lambda like: like.update(shape=(count, *like.shape[1:])), shapes)


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf, with `condition` over the leading axes."""

    def where(left: Array, right: Array) -> Array:
        return jnp.where(condition.reshape(condition.shape + (1,) * (jnp.ndim(left) - condition.ndim)), left, right)

    return jax.tree.map(where, if_true, if_false)


def without(params: Params, name: str) -> Params:
    return {key: value for key, value in params.items() if key != name}


def size_in_bytes(tree: PyTree) -> int:
    """Works on shapes from `jax.eval_shape` too."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def named_leaves(tree: PyTree, separator: str) -> dict[str, Any]:
    """Each leaf under its path in the tree, in the tree's order."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=separator) or "value": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def to_host(leaf: PyTree) -> np.ndarray:
    """A numpy array; of random keys, their data."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def from_host(array: np.ndarray, like: PyTree) -> PyTree:
    """Undo `to_host` for a leaf of the kind of `like`."""
    return jax.random.wrap_key_data(jax.device_put(array)) if is_key(like) else np.asarray(array)


def is_key(leaf: PyTree) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
