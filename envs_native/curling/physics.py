"""Stones that glide and collide: through one tick, or through a whole roll from contact to contact.

Inside this module every array has one more axis than its comment says, last, for the games of a batch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.batch_last import batch_last
from envs_native.curling.sheet import BOTTOM, DT, LEFT, RADIUS, REST, RIGHT, STONES, TOP

SLACK = 0.01  # a shallower overlap is rounding and collides at once; a deeper one passes through
MAX_CONTACTS_IN_TICK = 8
MAX_CONTACTS_IN_ROLL = 64

# What a stone can hit: another slot, or one of these. Of contacts at the same time, that with the least code is taken.
TOP_WALL, LEFT_WALL, LEFT_POST, RIGHT_WALL, RIGHT_POST = range(STONES, STONES + 5)
_SLOT = np.arange(STONES, dtype=np.int32)[:, None]
_GAPS = range(1, STONES // 2 + 1)  # each slot against those that are so far on, round the ring, gives every pair
_CODES = np.concatenate(  # 256 if the partner is fixed + 16 × the stone + the partner
    [16 * np.minimum(_SLOT, (_SLOT + gap) % STONES) + np.maximum(_SLOT, (_SLOT + gap) % STONES) for gap in _GAPS]
    + [256 + 16 * _SLOT + partner for partner in range(TOP_WALL, RIGHT_POST + 1)]
)


class Stones(NamedTuple):
    position: Array  # [8, 2]
    velocity: Array  # [8, 2]
    contacts: Array  # [3] so far: with wall faces, with posts, and between stones


class _Contact(NamedTuple):
    time: Array  # infinite if there is none
    times: Array  # of each in `_CODES`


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


def _next_contact(stones: Stones, present: Array) -> _Contact:
    """The first contact if no velocity changed."""
    parts = [vector[:, axis] for vector in (stones.position, stones.velocity) for axis in (0, 1)]
    x, y, vx, vy = parts
    times = []
    for gap in _GAPS:
        dx, dy, wx, wy = (part - jnp.roll(part, -gap, 0) for part in parts)
        times.append(jnp.where(jnp.roll(present, -gap, 0), _disc_time(dx, dy, wx, wy, 2 * RADIUS), jnp.inf))
    times.append(_wall_time(y - TOP, vy, x, vx, LEFT, RIGHT))
    for side in (LEFT, RIGHT):
        times += [_wall_time(x - side, vx, y, vy, TOP, BOTTOM), _disc_time(x - side, y - BOTTOM, vx, vy, RADIUS)]
    stacked = jnp.where(present, jnp.stack(times), jnp.inf).reshape(len(_CODES), -1)
    return _Contact(stacked.min(0), stacked)


def _collide(stones: Stones, contact: _Contact, lag: Array, damping: Array, due: Array) -> Stones:
    """Where `due`, move on to `contact` and resolve it. A post reflects about where its stone was `lag` earlier."""
    code = jnp.where(contact.times == contact.time, _CODES * 1.0, 512.0).min(0).astype(jnp.int32)
    stone = code // 16 % 16
    partner = code % 16
    sign = ((stone == _SLOT) * 1.0 - (partner == _SLOT))[:, None]
    position = stones.position + stones.velocity * jnp.where(due, contact.time, 0.0)
    offset = sum(sign * position)
    closing = sum(sign * stones.velocity)
    pair = partner < STONES
    post = (partner == LEFT_POST) | (partner == RIGHT_POST)
    post_place = jnp.stack([jnp.where(partner == LEFT_POST, LEFT, RIGHT), jnp.full(partner.shape, BOTTOM)])
    across_wall = jnp.stack([partner != TOP_WALL, partner == TOP_WALL]) * 1.0
    normal = jnp.where(pair, offset, jnp.where(post, offset - closing * lag - post_place, across_wall))
    impulse = jnp.where(pair, 1.0, 2.0) * normal * sum(normal * closing) / sum(normal * normal)
    velocity = jnp.where(sign == 0, damping * stones.velocity, stones.velocity - sign * impulse)
    contacts = stones.contacts + (due & jnp.stack([~pair & ~post, post, pair]))
    return Stones(position, jnp.where(due, velocity, stones.velocity), contacts)


@batch_last
def advance(position: Array, velocity: Array, present: Array, damping: Array) -> Stones:
    """One tick without a force."""

    def due(loop: tuple[Stones, Array, _Contact]) -> Array:
        stones, left, contact = loop
        return (contact.time < left) & (sum(stones.contacts) < MAX_CONTACTS_IN_TICK)

    def collide(loop: tuple[Stones, Array, _Contact]) -> tuple[Stones, Array, _Contact]:
        stones, left, contact = loop
        stones = _collide(stones, contact, contact.time, damping, due(loop))
        return stones, left - jnp.where(due(loop), contact.time, 0.0), _next_contact(stones, present)

    stones = Stones(position, velocity, jnp.zeros((3, *damping.shape), jnp.int32))
    first = stones, jnp.zeros(damping.shape) + DT, _next_contact(stones, present)
    stones, left, _ = jax.lax.while_loop(lambda loop: due(loop).any(), collide, first)
    return Stones(stones.position + stones.velocity * left, damping * stones.velocity, stones.contacts)


class _Roll(NamedTuple):
    stones: Stones  # with velocities as if no tick had damped them
    now: Array  # on the slowing clock
    contact: _Contact
    ticks: Array  # until all are at rest, if no contact comes first


@batch_last
def roll(position: Array, velocity: Array, present: Array, damping: Array) -> tuple[Stones, Array]:
    """What `advance` gives with each of `damping` [ticks] in turn until all are at rest, and the ticks that takes.

    A tick damps all stones alike. So on a clock that slows with them they move evenly, and only contacts need a step.
    """

    def slow_down(before: tuple[Array, Array], damping: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        factor, clock = before
        return (factor * damping, clock + DT * factor), before

    zero = jnp.zeros(damping.shape[1:])
    factor, clock = jax.lax.scan(slow_down, (zero + 1, zero), jnp.concatenate([damping, damping[-1:]]))[1]

    def at(table: Array, tick: Array) -> Array:
        return jnp.take_along_axis(table, tick[None], 0, mode="clip")[0]

    def look_ahead(stones: Stones, now: Array, begun: Array) -> _Roll:
        moving = (stones.velocity**2).sum(1).max(0) * factor[:-1] ** 2 >= REST
        return _Roll(stones, now, _next_contact(stones, present), jnp.maximum(moving.sum(0, jnp.int32), begun))

    def due(state: _Roll) -> Array:
        in_time = state.now + state.contact.time < at(clock, state.ticks)
        return in_time & (sum(state.stones.contacts) < MAX_CONTACTS_IN_ROLL)

    def collide(state: _Roll) -> _Roll:
        now = state.now + jnp.where(due(state), state.contact.time, 0.0)
        begun = jnp.where(due(state), (clock <= now).sum(0, jnp.int32), state.ticks)
        lag = jnp.minimum(state.contact.time, now - at(clock, begun - 1))
        stones = _collide(state.stones, state.contact, lag, at(damping, begun - 1), due(state))
        return look_ahead(stones, now, begun)

    stones = Stones(position, velocity, jnp.zeros((3, *zero.shape), jnp.int32))
    first = look_ahead(stones, zero, zero.astype(jnp.int32))
    last = jax.lax.while_loop(lambda state: due(state).any(), collide, first)
    position, velocity, contacts = last.stones
    position = position + velocity * (at(clock, last.ticks) - last.now)
    velocity = velocity * at(factor, last.ticks)
    return Stones(position, velocity, contacts), last.ticks
