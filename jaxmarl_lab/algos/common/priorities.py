"""Prioritised replay (Schaul et al., 2016): an item is drawn in proportion to a power of its last TD error.

Priorities are [slots, entries]: a slot holds one segment, or a decision for each agent. An empty entry has zero.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from envs_native.settings import Settings
from jaxmarl_lab import buffers

PRIORITY_TRACED = ("priority_exponent", "importance_exponent")
LEAST_ERROR = 1e-3  # of the mean, so that every item is still drawn now and then, in any unit of reward
ERRORS = "item_errors"
"""Under this name a loss logs each item's TD error, if its batch has an `importance`."""


class PriorityKeys(Settings):
    prioritised: bool = False
    """Replay the items with a large TD error more often."""
    priority_exponent: float = Field(0.6, ge=0, le=1)
    """An item is drawn in proportion to this power of its error."""
    importance_exponent: float = Field(0.4, ge=0, le=1)
    """How far weights in the loss undo that bias at the start; it rises to 1 over the schedule."""

    def unused_priorities(self) -> dict[str, str]:
        return {} if self.prioritised else dict.fromkeys(PRIORITY_TRACED, "algo.prioritised=true")


class Drawn(NamedTuple):
    slot: Array
    entry: Array
    importance: Array  # the weight in the loss, with a mean of 1 in each batch


def admit(priorities: Array, before: buffers.Ring, after: buffers.Ring, filled: Array) -> Array:
    """The `filled` entries that a ring has gained get the greatest priority, so that each is soon drawn."""
    age = (after.cursor - 1 - jnp.arange(after.capacity)) % after.capacity
    is_new = age < (after.written - before.written).astype(jnp.int32)
    greatest = jnp.where(priorities.any(), priorities.max(), 1.0)
    return jnp.where(is_new[:, None], filled * greatest, priorities)


def draw(priorities: Array, key: Array, shape: tuple[int, ...], importance_exponent: Array) -> Drawn:
    """With replacement. The last axis of `shape` is the batch."""
    slot_key, entry_key = jax.random.split(key)
    slot = buffers.sample_slots(slot_key, priorities.sum(-1), shape)
    entry = jax.random.categorical(entry_key, jnp.log(priorities[slot]))
    priority = priorities[slot, entry]
    importance = jnp.where(priority > 0, priority**-importance_exponent, 0.0)
    return Drawn(slot, entry, importance / jnp.maximum(importance.mean(-1, keepdims=True), 1e-30))


def update(priorities: Array, drawn: Drawn, errors: Array, exponent: Array) -> Array:
    """From the absolute `errors` of what was `drawn`. An item that was drawn twice keeps the greater."""
    fresh = (errors + LEAST_ERROR * errors.mean() + 1e-12) ** exponent
    fresh = jnp.zeros_like(priorities).at[drawn.slot, drawn.entry].max(fresh)
    return jnp.where((fresh > 0) & (priorities > 0), fresh, priorities)
