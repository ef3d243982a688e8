"""Measuring separation along the paths that were flown, whichever simulator flew them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import motion, pairs, simd
from envs_native.airspace.enroute.motion import Path
from envs_native.airspace.enroute.pairs import Pairs
from envs_native.airspace.vector import Vector

VERTICAL = 1000.0 - 0.5  # ft, less what rounding can take from two adjacent levels
RADIUS = geo.SEPARATION - geo.ROUNDING
REACH = 20.0  # NM: the separation, and what two aircraft at 900 kt close in a step, on a map that stretches by a tenth


class Separation(NamedTuple):
    """Of one step, for each aircraft [N]. It counts the others that were less than 1,000 ft above or below it."""

    marks: Array  # of `pairs`: those that were closer than 5 NM at some moment
    at_entry: Array  # how many of them already were as the later of the two entered
    at_end: Array  # how many still are
    collisions: Array  # near mid-air collisions that began
    colliding: Array  # and those that last at the end
    closest: Array  # the least distance, squared


def measure(path: Path, flying: Array, enters: Array, curved: bool) -> Separation:
    """`enters` [N] is when each aircraft entered, as a share of the step; below 0 if it was there before."""
    count = len(flying)
    path, flying, enters = simd.widened((path, flying, enters))

    def visit(found: Separation, block: Pairs) -> Separation:
        (own, own_entry), (other, other_entry) = block.both((path, enters))
        offset = (other.place - own.place) * (1 / motion.map_scale(own.place, curved))
        gap = other.altitude - own.altitude
        entry = jnp.maximum(own_entry, other_entry)
        squares = _least_squares(offset, gap, entry)
        closest, first, last = simd.stored([jnp.where(block.valid, square, jnp.inf) for square in squares])
        collides = (closest <= geo.NMAC_DISTANCE**2) & ((first > geo.NMAC_DISTANCE**2) | (entry >= 0))
        return Separation(
            marks=block.marked(found.marks, closest < RADIUS**2),
            at_entry=found.at_entry + ((first < RADIUS**2) & (entry >= 0)).sum(0),
            at_end=found.at_end + (last < RADIUS**2).sum(0),
            collisions=found.collisions + collides.sum(0),
            colliding=found.colliding + (last <= geo.NMAC_DISTANCE**2).sum(0),
            closest=jnp.minimum(found.closest, closest.min(0)),
        )

    none = jnp.zeros(len(flying), int)
    blank = Separation(pairs.no_marks(len(flying)), none, none, none, none, jnp.full(len(flying), jnp.inf))
    found: Separation = jax.tree.map(
        lambda leaf: leaf[..., :count], pairs.fold(visit, blank, path.place[0], flying, REACH)
    )
    return found._replace(marks=found.marks[: -(-count // 32)])


def _least_squares(offset: Vector, gap: Array, entry: Array) -> tuple[Array, Array, Array]:
    """Squared distances [C, N] from paths [moments, C, N]: the least, that at `entry`, and that at the end.

    Each is inf if the two were vertically separated then. Between the moments both move straight and steadily.
    """
    parts = len(gap) - 1
    least = first = jnp.full(entry.shape, jnp.inf)
    for part in range(parts):
        here = offset[part]
        move = offset[part + 1] - here
        rise = gap[part + 1] - gap[part]
        rise = jnp.where(jnp.abs(rise) < 1e-3, 1e-3, rise)
        passes = -gap[part] / rise
        half_time = VERTICAL / jnp.abs(rise)
        entered = jnp.maximum(entry, 0.0) * parts - part
        begin = jnp.maximum(jnp.maximum(passes - half_time, entered), 0.0)
        end = jnp.minimum(passes + half_time, 1.0)
        miss = here + move * jnp.clip(-here.dot(move) / (move.dot(move) + 1e-12), begin, end)
        least = jnp.where(begin <= end, jnp.minimum(least, miss.dot(miss)), least)
        then = here + move * entered
        first = jnp.where((begin == entered) & (begin <= end), then.dot(then), first)
    return least, first, jnp.where(jnp.abs(gap[-1]) < VERTICAL, offset[-1].dot(offset[-1]), jnp.inf)
