"""Stones that glide and collide: through one tick, or through a whole roll from contact to contact.

Inside this module every array has one more axis than its comment says, last, for the games of a batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import PyTree
from envs_native.batch_last import batch_last
from envs_native.curling.sheet import BOTTOM, DT, LEFT, RADIUS, REST, RIGHT, STONES, TOP

SLACK = 0.01  # a shallower overlap is rounding and collides at once; a deeper one passes through
MAX_CONTACTS_IN_TICK = 8
MAX_CONTACTS_IN_ROLL = 64
GPU_CONTACTS_IN_ROLL = 16  # where every roll pays for all

# What a stone can hit: another slot, or one of these. Of contacts at the same time, that with the least code is taken.
TOP_WALL, LEFT_WALL, LEFT_POST, RIGHT_WALL, RIGHT_POST = range(STONES, STONES + 5)
SLOT = np.arange(STONES, dtype=np.int32)[:, None]
_GAPS = range(1, STONES // 2 + 1)  # each slot against those that are so far on, round the ring, gives every pair
_CODES = np.concatenate(  # 256 if the partner is fixed + 16 × the stone + the partner
    [16 * np.minimum(SLOT, (SLOT + gap) % STONES) + np.maximum(SLOT, (SLOT + gap) % STONES) for gap in _GAPS]
    + [256 + 16 * SLOT + partner for partner in range(TOP_WALL, RIGHT_POST + 1)]
)


class Stones(NamedTuple):
    position: Array  # [8, 2]
    velocity: Array  # [8, 2]
    contacts: Array  # [3] so far: with wall faces, with posts, and between stones


class Contact(NamedTuple):
    time: Array  # infinite if there is none
    times: Array  # of each in `_CODES`

    @property
    def code(self) -> Array:
        return jnp.where(self.times == self.time, _CODES * 1.0, 512.0).min(0).astype(jnp.int32)


def at(table: Array | np.ndarray, tick: Array) -> Array:
    """Each game's entry of a table [..., ticks]."""
    index = tick.reshape((1,) * (table.ndim - 1) + (-1,))
    return jnp.take_along_axis(table, index, -2, mode="clip")[..., 0, :]


def _disc_time(dx: Array, dy: Array, wx: Array, wy: Array, reach: float) -> Array:
    """When two points at offset d, which changes at the rate w, come within `reach`; infinite if they never do."""
    closing = dx * wx + dy * wy
    squared = dx * dx + dy * dy
    gap = squared - reach**2
    discriminant = closing * closing - (wx * wx + wy * wy) * gap
    meets = (closing < 0) & (discriminant >= 0) & (squared > (reach - SLACK) ** 2)
    return jnp.where(meets, jnp.maximum(gap / (jnp.sqrt(jnp.abs(discriminant)) - closing), 0), jnp.inf)


def _wall_time(offset: Array, speed: Array, along: Array, drift: Array, start: float, end: float) -> Array:
    """`offset` and `speed` are across the wall, which runs from `start` to `end`; `along` and `drift` are along it."""
    time = jnp.maximum((jnp.abs(offset) - RADIUS) / jnp.abs(speed), 0)
    place = along + drift * time
    meets = (offset * speed < 0) & (jnp.abs(offset) > RADIUS - SLACK) & (place >= start) & (place <= end)
    return jnp.where(meets, time, jnp.inf)


def _fixed_times(x: Array, y: Array, vx: Array, vy: Array) -> list[Array]:
    """When a stone meets each wall and post, in the order of their codes."""
    times = [_wall_time(y - TOP, vy, x, vx, LEFT, RIGHT)]
    for side in (LEFT, RIGHT):
        times += [_wall_time(x - side, vx, y, vy, TOP, BOTTOM), _disc_time(x - side, y - BOTTOM, vx, vy, RADIUS)]
    return times


def own_times(place: Array, velocity: Array, places: Array, velocities: Array, others: Array) -> Array:
    """[13, ticks] when one stone, from `place` [2, ticks], would meet each of `others` [8], and each wall and post."""
    offset = place - places
    closing = velocity - velocities
    times = _disc_time(offset[:, 0], offset[:, 1], closing[:, 0], closing[:, 1], 2 * RADIUS)
    fixed = jnp.stack(_fixed_times(place[0], place[1], velocity[0], velocity[1]))
    return jnp.concatenate([jnp.where(others[:, None], times, jnp.inf), fixed])


def own_code(slot: Array, partner: Array) -> Array:
    """Of the contact between the stone in `slot` and a `partner`."""
    return 256 * (partner >= STONES) + 16 * jnp.minimum(slot, partner) + jnp.maximum(slot, partner)


def next_contact(stones: Stones, present: Array) -> Contact:
    """The first contact if no velocity changed."""
    parts = [vector[:, axis] for vector in (stones.position, stones.velocity) for axis in (0, 1)]
    x, y, vx, vy = parts
    times = []
    for gap in _GAPS:
        dx, dy, wx, wy = (part - jnp.roll(part, -gap, 0) for part in parts)
        times.append(jnp.where(jnp.roll(present, -gap, 0), _disc_time(dx, dy, wx, wy, 2 * RADIUS), jnp.inf))
    times += _fixed_times(x, y, vx, vy)
    stacked = jnp.where(present, jnp.stack(times), jnp.inf).reshape(len(_CODES), -1)
    if hardware.on_gpu():  # `code` tests for equality, so no second kernel may compute them again and round otherwise
        stacked = jax.lax.optimization_barrier(stacked)
    return Contact(stacked.min(0), stacked)


def collide(stones: Stones, code: Array, time: Array, lag: Array, damping: Array | float, due: Array) -> Stones:
    """Where `due`, move on by `time` and resolve the contact. A post reflects about where its stone was `lag` ago."""
    stone = code // 16 % 16
    partner = code % 16
    sign = ((stone == SLOT) * 1.0 - (partner == SLOT))[:, None]
    position = stones.position + stones.velocity * jnp.where(due, time, 0.0)
    offset = sum(sign * position)
    closing = sum(sign * stones.velocity)
    pair = partner < STONES
    post = (partner == LEFT_POST) | (partner == RIGHT_POST)
    is_x = np.array([[True], [False]])
    post_place = jnp.where(is_x, jnp.where(partner == LEFT_POST, LEFT, RIGHT), BOTTOM)
    across_wall = (is_x != (partner == TOP_WALL)) * 1.0
    normal = jnp.where(pair, offset, jnp.where(post, offset - closing * lag - post_place, across_wall))
    impulse = jnp.where(pair, 1.0, 2.0) * normal * sum(normal * closing) / sum(normal * normal)
    velocity = jnp.where(sign == 0, damping * stones.velocity, stones.velocity - sign * impulse)
    contacts = stones.contacts + (due & (post + 2 * pair == np.arange(3)[:, None]))
    return Stones(position, jnp.where(due, velocity, stones.velocity), contacts)


def _while_due(due: Callable[[PyTree], Array], step: Callable[[PyTree], PyTree], first: PyTree, rounds: int) -> PyTree:
    """`step` changes only the games that are `due`. A GPU does not ask whether any is, and takes all `rounds`."""
    if hardware.on_gpu():
        return jax.lax.fori_loop(0, rounds, lambda _, state: step(state), first)
    return jax.lax.while_loop(lambda state: due(state).any(), step, first)


@batch_last
def advance(position: Array, velocity: Array, present: Array, damping: Array) -> Stones:
    """One tick without a force."""

    def due(loop: tuple[Stones, Array, Contact]) -> Array:
        stones, left, contact = loop
        return (contact.time < left) & (sum(stones.contacts) < MAX_CONTACTS_IN_TICK)

    def one_contact(loop: tuple[Stones, Array, Contact]) -> tuple[Stones, Array, Contact]:
        stones, left, contact = loop
        stones = collide(stones, contact.code, contact.time, contact.time, damping, due(loop))
        return stones, left - jnp.where(due(loop), contact.time, 0.0), next_contact(stones, present)

    stones = Stones(position, velocity, jnp.zeros((3, *damping.shape), jnp.int32))
    first = stones, jnp.zeros(damping.shape) + DT, next_contact(stones, present)
    stones, left, _ = _while_due(due, one_contact, first, MAX_CONTACTS_IN_TICK)
    return Stones(stones.position + stones.velocity * left, damping * stones.velocity, stones.contacts)


class _Roll(NamedTuple):
    stones: Stones  # with velocities as if no tick had damped them
    now: Array  # on the slowing clock
    contact: Contact
    ticks: Array  # until all are at rest, if no contact comes first


def _slowing(damping: Array) -> tuple[Array, Array]:
    """[ticks + 1] at the start of each tick, the damping so far, and the clock that slows with it."""
    if hardware.on_gpu():
        before = np.tri(len(damping) + 1, len(damping), -1)
        factor = jnp.exp(jnp.matmul(before, jnp.log1p(damping - 1), precision="highest"))
        return factor, jnp.matmul(DT * before, factor[:-1], precision="highest")

    def slow_down(before: tuple[Array, Array], damping: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        factor, clock = before
        return (factor * damping, clock + DT * factor), before

    zero = jnp.zeros(damping.shape[1:])
    return jax.lax.scan(slow_down, (zero + 1, zero), jnp.concatenate([damping, damping[-1:]]))[1]


@batch_last
def roll(position: Array, velocity: Array, present: Array, damping: Array) -> tuple[Stones, Array]:
    """What `advance` gives with each of `damping` [ticks] in turn until all are at rest, and the ticks that takes.

    A tick damps all stones alike. So on a clock that slows with them they move evenly, and only contacts need a step.
    """

    zero = jnp.zeros(damping.shape[1:])
    factor, clock = _slowing(damping)

    def look_ahead(stones: Stones, now: Array, begun: Array) -> _Roll:
        moving = (stones.velocity**2).sum(1).max(0) * factor[:-1] ** 2 >= REST
        return _Roll(stones, now, next_contact(stones, present), jnp.maximum(moving.sum(0, jnp.int32), begun))

    def due(state: _Roll) -> Array:
        in_time = state.now + state.contact.time < at(clock, state.ticks)
        return in_time & (sum(state.stones.contacts) < MAX_CONTACTS_IN_ROLL)

    def one_contact(state: _Roll) -> _Roll:
        now = state.now + jnp.where(due(state), state.contact.time, 0.0)
        begun = jnp.where(due(state), (clock <= now).sum(0, jnp.int32), state.ticks)
        lag = jnp.minimum(state.contact.time, now - at(clock, begun - 1))
        stones = collide(state.stones, state.contact.code, state.contact.time, lag, at(damping, begun - 1), due(state))
        return look_ahead(stones, now, begun)

    stones = Stones(position, velocity, jnp.zeros((3, *zero.shape), jnp.int32))
    first = look_ahead(stones, zero, zero.astype(jnp.int32))
    last = _while_due(due, one_contact, first, GPU_CONTACTS_IN_ROLL)
    position, velocity, contacts = last.stones
    position = position + velocity * (at(clock, last.ticks) - last.now)
    velocity = velocity * at(factor, last.ticks)
    return Stones(position, velocity, contacts), last.ticks
