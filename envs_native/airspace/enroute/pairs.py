"""Visiting the pairs of aircraft that are near each other, in a time that grows with the aircraft and no faster."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.airspace.enroute import simd
from envs_native.airspace.vector import Vector
from envs_native.trees import Tree

ALL_PAIRS_UP_TO = 160  # aircraft; a CPU then works through the whole table sooner than it could sort and gather
BLOCK = 8  # candidates for each aircraft in one round
CELLS = 2**15  # in a row of the grid
NOBODY = jnp.iinfo(jnp.int32).max
Carry = TypeVar("Carry")


class Pairs(NamedTuple):
    """A block of pairs. Its tables [C, N] hold in column i some others as seen from aircraft i."""

    other: Array  # its index
    valid: Array
    complete: bool = False  # row j is aircraft j in every column

    def both(self, values: Tree) -> tuple[Tree, Tree]:
        """From leaves [..., N], those of the own and of the other aircraft, which broadcast to [..., C, N]."""
        own = jax.tree.map(lambda leaf: leaf[..., None, :], values)
        if self.complete:
            return own, jax.tree.map(lambda leaf: leaf[..., : len(self.other), None], values)
        return own, simd.stored(
            jax.tree.map(lambda leaf: leaf.at[..., self.other].get(mode="promise_in_bounds"), values)
        )

    def marked(self, marks: Array, hits: Array) -> Array:
        """`marks` from `no_marks`, with the pairs of the table `hits` added. No pair may be added twice."""
        count = hits.shape[1]
        bits = hits.astype(jnp.uint32) << (self.other % 32).astype(jnp.uint32)
        if self.complete:
            return marks | jnp.pad(bits, ((0, -count % 32), (0, 0))).reshape(-1, 32, count).sum(1, jnp.uint32)
        return marks.at[self.other // 32, jnp.arange(count)].add(bits)


def no_marks(count: int) -> Array:
    """A bit for each ordered pair: [count / 32, count]."""
    return jnp.zeros((-(-count // 32), count), jnp.uint32)


def unmarked(marks: Array, aircraft: Array) -> Array:
    """`marks` without any pair that has one of `aircraft` [N] in it."""
    bits = jnp.pad(aircraft, (0, -len(aircraft) % 32)).reshape(-1, 32).astype(jnp.uint32)
    words = (bits << jnp.arange(32, dtype=jnp.uint32)).sum(1, jnp.uint32)
    return jnp.where(aircraft, 0, marks & ~words[:, None])


def fold(visit: Callable[[Carry, Pairs], Carry], carry: Carry, place: Vector, present: Array, reach: float) -> Carry:
    """Hand `visit` each ordered pair of `present` aircraft within `reach` NM once, and maybe some that are not."""
    count = len(present)
    own = jnp.arange(count, dtype=jnp.int32)
    if count <= ALL_PAIRS_UP_TO or hardware.on_gpu():
        return visit(carry, Pairs(own[:, None], present[:, None] & present & (own[:, None] != own), complete=True))

    # Sorted by their cells, row by row, an aircraft's candidates lie in three runs: one for each row around it.
    cell = place.map(
        lambda values: jnp.clip(jnp.floor(values / reach), 2 - CELLS // 2, CELLS // 2 - 2).astype(jnp.int32)
    )
    key = cell.y * CELLS + cell.x
    keys, order = jax.lax.sort_key_val(jnp.where(present, key, NOBODY), own)
    rows = key + CELLS * jnp.arange(-1, 2)[:, None]
    first, last = jnp.searchsorted(keys, jnp.stack([rows - 1, rows + 2]))
    ends = jnp.cumsum(jnp.where(present, last - first, 0), 0)

    def one_block(block: Array, carry: Carry) -> Carry:
        rank = block * BLOCK + jnp.arange(BLOCK)[:, None]
        shift = last - ends
        at = rank + jnp.where(rank < ends[0], shift[0], jnp.where(rank < ends[1], shift[1], shift[2]))
        index = order[jnp.clip(at, 0, count - 1)]
        return visit(carry, Pairs(index, (rank < ends[2]) & (index != own)))

    return jax.lax.fori_loop(0, -(-ends[2].max() // BLOCK), one_block, carry)


def ranked(pairs: Pairs, rank: Array, listed: Array) -> Array:
    """Keys [C, N] that order as `rank` does, which is not negative, and hold the other's index in their low bits."""
    bits = jax.lax.bitcast_convert_type(rank.astype(jnp.float32), jnp.int32)
    return jnp.where(pairs.valid & listed, (bits & ~_index_bits(rank.shape[1])) | pairs.other, NOBODY)


def lowest(keys: Array, count: int) -> Array:
    """The `count` lowest of each column in order. Plain minima are several times quicker on a CPU than `top_k`."""
    keys = simd.stored(keys)
    found = [keys.min(0)]
    for _ in range(count - 1):
        found.append(jnp.where(keys > found[-1], keys, NOBODY).min(0))
    return jnp.stack(found)


def listed_in(keys: Array) -> Pairs:
    """The pairs of such keys. Where there is none, the other is the aircraft itself."""
    count = keys.shape[1]
    return Pairs(jnp.where(keys < NOBODY, keys & _index_bits(count), jnp.arange(count, dtype=jnp.int32)), keys < NOBODY)


def _index_bits(count: int) -> int:
    return (1 << count.bit_length()) - 1
