"""Sensing for the cars that are on the road only. In a batch of whole scenes, most slots are empty most of the time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.api import PyTree
from envs_native.batch_last import batch_last

BLOCK = 32  # cars at a time


def map_occupied(function: Callable[[PyTree, PyTree], PyTree], shared: PyTree, own: PyTree, occupied: Array) -> PyTree:
    """`function(shared, own[slot])` for each slot. The results are meaningless where it is not `occupied`.

    A CPU gathers the occupied slots of all vmapped episodes into blocks. A GPU computes all slots at once.
    """
    if hardware.on_gpu():
        return jax.vmap(function, (None, 0))(shared, own)

    @batch_last
    def in_blocks(shared: PyTree, own: PyTree, occupied: Array) -> PyTree:
        shared, own, occupied = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), (shared, own, occupied))
        episodes, slots = jnp.nonzero(occupied, size=-(-occupied.size // BLOCK) * BLOCK)

        def of_block(number: Array | int) -> tuple[tuple[Array, Array], PyTree]:
            episode, slot = (jax.lax.dynamic_slice_in_dim(part, number * BLOCK, BLOCK) for part in (episodes, slots))
            chosen = (
                jax.tree.map(lambda leaf: leaf[episode], shared),
                jax.tree.map(lambda leaf: leaf[episode, slot], own),
            )
            return (episode, slot), jax.vmap(function)(*chosen)

        def fill(number: Array, results: PyTree) -> PyTree:
            places, found = of_block(number)
            return jax.tree.map(lambda whole, part: whole.at[places].set(part), results, found)

        shapes = jax.eval_shape(of_block, 0)[1]
        blank = jax.tree.map(lambda like: jnp.zeros(occupied.shape + like.shape[1:], like.dtype), shapes)
        results = jax.lax.fori_loop(0, -(-occupied.sum() // BLOCK), fill, blank)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), results)

    return in_blocks(shared, own, occupied)
