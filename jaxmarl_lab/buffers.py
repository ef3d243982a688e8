"""A ring buffer on the device, as pure functions.

XLA updates it in place if the state is donated and if, within one step, it is written before it is read.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from jaxmarl_lab.trees import PyTree


class Ring(NamedTuple):
    items: PyTree  # with a leading axis [capacity]
    cursor: Array  # [] the slot that is written next
    written: Array  # [] uint32: the next item's serial number. It may wrap round; only differences are used

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.items)[0])

    @property
    def size(self) -> Array:
        """How many slots are filled."""
        return jnp.minimum(self.written, self.capacity).astype(jnp.int32)


def init(example: PyTree, capacity: int) -> Ring:
    """An empty ring of zeros, for items shaped like `example`."""
    items = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), example)
    return Ring(items, jnp.int32(0), jnp.uint32(0))


def add(ring: Ring, items: PyTree, keep: Array) -> Ring:
    """Append, in order, those of `items` [batch] where `keep` is set. The batch must not exceed the capacity."""
    if len(keep) > ring.capacity:
        raise ValueError(f"A batch of {len(keep)} items does not fit a ring of {ring.capacity}.")
    slots = jnp.where(keep, (ring.cursor + jnp.cumsum(keep) - 1) % ring.capacity, ring.capacity)
    stored = jax.tree.map(lambda old, new: old.at[slots].set(new, mode="drop"), ring.items, items)
    count = keep.sum(dtype=jnp.int32)
    return Ring(stored, (ring.cursor + count) % ring.capacity, ring.written + count.astype(jnp.uint32))


def locate(ring: Ring, serial: Array) -> tuple[Array, Array]:
    """The slot of the item with this serial number, and whether it is still there."""
    age = ring.written - serial
    return (ring.cursor - age.astype(jnp.int32)) % ring.capacity, (age >= 1) & (age <= ring.capacity)


def sample_entries(key: Array, counts: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Draw uniformly, with replacement, among entries of which slot i holds `counts[i]`: (slot, rank in the slot)."""
    ends = jnp.cumsum(counts)
    drawn = jax.random.randint(key, shape, 0, jnp.maximum(ends[-1], 1))
    slot = _slot_of(ends, drawn)
    return slot, drawn - ends[slot] + counts[slot]


def sample_slots(key: Array, weights: Array, shape: tuple[int, ...]) -> Array:
    """Draw slots in proportion to their `weights`, with replacement."""
    ends = jnp.cumsum(weights)
    return _slot_of(ends, ends[-1] * jax.random.uniform(key, shape))


def _slot_of(ends: Array, drawn: Array) -> Array:
    method = "scan_unrolled" if hardware.on_gpu() else "scan"
    return jnp.minimum(jnp.searchsorted(ends, drawn, side="right", method=method), len(ends) - 1)
