"""Finding the segments of a map that are near a point.

Segments are sorted into strips, each one `reach` high, and within a strip by x. Those within reach of a point are then
three slices of the table, and none is stored twice.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import AnyArray

EXTENT = 8192  # metres to each side of the origin
BLOCK = 16  # slices are a multiple of this wide
STATIC = {"static": True}


def _key(strip: AnyArray, x: AnyArray) -> AnyArray:
    return strip.astype(np.int32) * (4 * EXTENT) + (x + 2 * EXTENT).astype(np.int32)


def _keys(segments: np.ndarray, reach: float) -> np.ndarray:
    x, y = segments[:2] + segments[2:4] / 2
    return _key(np.floor(y / reach), x)


def ordered(segments: np.ndarray, reach: float) -> np.ndarray:
    """`segments` [5, count] of x, y, dx, dy and a tag, in the order that `Strips` needs."""
    segments = segments.astype(np.float32)
    return segments[:, _keys(segments, reach).argsort(kind="stable")]


def squared_distance(segments: AnyArray, x: AnyArray, y: AnyArray) -> AnyArray:
    """From a point to each of `segments`, in numpy or in JAX."""
    x = x - segments[0]
    y = y - segments[1]
    dx = segments[2]
    dy = segments[3]
    share = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)).clip(0, 1)
    return (x - share * dx) ** 2 + (y - share * dy) ** 2


def window(table: AnyArray, start: Array, width: int) -> Array:
    """`width` columns of `table` [rows, columns], from `start` on."""
    return jax.lax.dynamic_slice_in_dim(table, start, width, axis=-1)


def starts(counts: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *counts], dtype=np.int32)


def joined(tables: Sequence[np.ndarray], room: int) -> np.ndarray:
    """Side by side, and then zeros up to `room` columns."""
    spare = room - sum(table.shape[-1] for table in tables)
    return np.concatenate([*tables, np.zeros((*tables[0].shape[:-1], spare), tables[0].dtype)], -1)


def slice_width(segments: np.ndarray, reach: float) -> int:
    """The most of these ordered `segments` that one slice has to hold."""
    keys = _keys(segments, reach)
    spans = keys.searchsorted(keys + 2 * reach + 1, "right") - np.arange(len(keys))
    return int(-(-spans.max(initial=1) // BLOCK) * BLOCK)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Strips:
    """The maps of many scenes, end to end."""

    segments: tuple[AnyArray, ...]  # five of [room]
    keys: AnyArray  # [room]
    starts: AnyArray  # [scenes + 1]
    reach: float = field(metadata=STATIC)
    width: int = field(metadata=STATIC)  # no slice needs more segments
    halvings: int = field(metadata=STATIC)  # of a search within one scene

    @classmethod
    def of(cls, maps: Sequence[np.ndarray], reach: float, width: int, longest: int, room: int) -> Self:
        """No map has more than `longest` segments, and all together no more than `room`."""
        segments = joined(maps, room + width)
        keys = joined([_keys(own, reach) for own in maps], room + 1)
        return cls(tuple(segments), keys, starts(own.shape[1] for own in maps), reach, width, longest.bit_length())

    def near(self, scene: Array, x: Array, y: Array) -> tuple[list[Array], Array]:
        """Five arrays [3, width] that hold all segments with a midpoint within reach, and which are of this scene."""
        x = jnp.clip(x, -EXTENT, EXTENT)
        y = jnp.clip(y, -EXTENT, EXTENT)
        wanted = _key(jnp.floor(y / self.reach) + jnp.arange(-1, 2), x - self.reach)
        keys = jnp.asarray(self.keys)
        first, end = window(self.starts, scene, 2)

        def halve(step: Array, found: Array) -> Array:
            further = found + (1 << (self.halvings - 1 - step))
            return jnp.where((further <= end) & (keys.at[further - 1].get(mode="clip") < wanted), further, found)

        found = jax.lax.fori_loop(0, self.halvings, halve, jnp.full(3, first), unroll=hardware.on_gpu())
        segments = [jax.vmap(partial(window, row, width=self.width))(found) for row in self.segments]
        return segments, found[:, None] + jnp.arange(self.width) < end
