"""Operations on whole pytrees."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Tree = TypeVar("Tree")


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on each pair of leaves."""
    return jax.tree.map(lambda left, right: jnp.where(condition, left, right), if_true, if_false)


def prepend(first: Tree, rest: Tree) -> Tree:
    """Put `first` before `rest`, whose leaves have a leading axis of time."""
    return jax.tree.map(lambda one, others: jnp.concatenate([one[None], others]), first, rest)
