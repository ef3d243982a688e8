"""A held stone among the others, from contact to contact.

It moves linearly with its pushes. So its motion is what they do to a stone at rest, plus a *free* part which, like
every other stone, is even on the slowing clock of `physics.roll`. As there, velocities are as if no tick had damped
them, and every array has one more axis than its comment says, last, for the games of a batch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import physics, rules
from envs_native.curling.physics import Stones, at
from envs_native.curling.sheet import DT, HELD_DAMPING
from envs_native.trees import select


class Start(NamedTuple):
    position: Array  # [8, 2]
    velocity: Array  # [8, 2]
    present: Array  # [8]
    current: Array  # [8] marks the held stone
    tick: Array
    pushes: Array  # [2, ticks] from the throw's first tick on; zero before `tick`


class Finish(NamedTuple):
    stones: Stones
    tick: Array
    released: Array
    jumps: Array
    offsets: Array  # [views, 8, 2] of the stones from the held one, after each of the last ticks


class _Moment(NamedTuple):
    free: Stones
    now: Array  # on the slowing clock
    tick: Array


class _Outlook(NamedTuple):
    """What has been, and what will be if no contact comes first."""

    track: Array  # [2, ticks + 1] of the held stone
    offsets: Array  # [8, 2, views]
    release: Array  # the ticks up to it, or more than there are


def glide(start: Start, *, close_jump: bool, contacts: int, views: int) -> Finish:
    """Up to the release or the last push. Past that many `contacts`, stones pass through what they meet."""
    course = _Course(start, close_jump, views)

    def one_contact(number: Array, state: tuple[_Moment, _Outlook]) -> tuple[_Moment, _Outlook]:
        moment, outlook = state
        place, places = course.places(moment)
        outlook = course.outlook(moment, place, places, outlook)
        time, tick, code = course.next_contact(moment, place, places)
        due = (time < jnp.inf) & (tick < course.end(outlook)) & (number < contacts)
        return select(due, course.collide(moment, time, tick, code), moment), outlook

    return course.finish(*jax.lax.fori_loop(0, contacts + 1, one_contact, course.begin()))


class _Course:
    """Its tables are over the start of each tick, and the end of the last."""

    def __init__(self, start: Start, close_jump: bool, views: int) -> None:
        self._start = start
        self._close_jump = close_jump
        self._count = count = start.pushes.shape[1]
        self._viewed = slice(count + 1 - views, None)
        self._slot = (start.current * physics.SLOT).sum(0, jnp.int32)
        self._others = start.present & ~start.current
        self._ticks = np.arange(count + 1, dtype=np.int32)[:, None]
        self._factor = HELD_DAMPING**self._ticks
        self._clock = DT * (1 - self._factor) / (1 - HELD_DAMPING)
        speeds = np.tri(count + 1, count, -1) / self._factor[1:].T  # that each tick's push has given by then
        responses = np.stack([speeds * (self._clock - self._clock[1:].T), speeds])
        self._position, self._velocity = jnp.einsum("rtk,akb->ratb", responses, start.pushes, precision="highest")

    def begin(self) -> tuple[_Moment, _Outlook]:
        position, velocity, _, _, tick, _ = self._start
        free = Stones(position, velocity / at(self._factor, tick), jnp.zeros((3, len(tick)), jnp.int32))
        offsets = jnp.zeros((*position.shape[:2], len(self._ticks[self._viewed]), len(tick)))
        return _Moment(free, at(self._clock, tick), tick), _Outlook(jnp.zeros_like(self._position), offsets, tick)

    def places(self, moment: _Moment) -> tuple[Array, Array]:
        """Where each tick, or what is left of it, begins for the held stone [2, ticks + 1], and for all free parts."""
        position, velocity, _ = moment.free
        ahead = jnp.maximum(self._clock - moment.now, 0)
        pushed = self._position + self._velocity * jnp.maximum(moment.now - self._clock, 0)
        place = self._own(position) + self._own(velocity) * ahead + pushed
        return place, position[:, :, None] + velocity[:, :, None] * ahead

    def outlook(self, moment: _Moment, place: Array, places: Array, before: _Outlook) -> _Outlook:
        is_past = self._clock < moment.now
        track = jnp.where(is_past, before.track, place)
        offsets = jnp.where(self._others[:, None, None], places - place, 0.0)[:, :, self._viewed]
        on_line, jumped = self._crossings(track)
        release = jnp.where(on_line | (jumped & self._close_jump), self._ticks[1:], self._count + 1).min(0)
        return _Outlook(track, jnp.where(is_past[self._viewed], before.offsets, offsets), release)

    def end(self, outlook: _Outlook) -> Array:
        return jnp.minimum(outlook.release, self._count)

    def next_contact(self, moment: _Moment, place: Array, places: Array) -> tuple[Array, Array, Array]:
        """The time until then, its tick and its code. Only the held stone has to be tested in every tick."""
        free, now, tick = moment
        velocity = self._own(free.velocity) + self._velocity
        times = physics.own_times(place, velocity, places, free.velocity[:, :, None], self._others)
        left = np.diff(self._clock, axis=0, append=0.0) - jnp.maximum(now - self._clock, 0)
        in_tick = (times < left) & (self._ticks >= tick)
        times = jnp.where(in_tick, jnp.maximum(self._clock - now, 0) + times, jnp.inf).reshape(-1, len(tick))
        times = jax.lax.optimization_barrier(times)  # as in `physics.next_contact`
        time = times.min(0)
        row = jnp.where(times == time, np.arange(len(times))[:, None] * 1.0, len(times)).min(0).astype(jnp.int32)
        partner, own_tick = jnp.divmod(row, self._count + 1)
        own = time, own_tick, physics.own_code(self._slot, partner)
        other = physics.next_contact(free, self._others)
        other_tick = jnp.maximum((self._clock[1:] <= now + other.time).sum(0, jnp.int32), tick)
        return select(time <= other.time, own, (other.time, other_tick, other.code))

    def collide(self, moment: _Moment, time: Array, tick: Array, code: Array) -> _Moment:
        now = moment.now + time
        stones = self._with_pushes(_drifted(moment.free, time), tick, now)
        lag = jnp.minimum(time, now - at(self._clock, tick))
        stones = physics.collide(stones, code, jnp.zeros_like(time), lag, HELD_DAMPING, jnp.ones_like(time, bool))
        return _Moment(self._with_pushes(stones, tick, now, sign=-1.0), now, tick)

    def finish(self, moment: _Moment, outlook: _Outlook) -> Finish:
        end = self.end(outlook)
        now = at(self._clock, end)
        stones = self._with_pushes(_drifted(moment.free, now - moment.now), end, now)
        stones = stones._replace(velocity=stones.velocity * at(self._factor, end))
        jumps = (self._crossings(outlook.track)[1] & (self._ticks[1:] <= end)).sum(0, jnp.int32)
        return Finish(stones, end, outlook.release <= self._count, jumps, jnp.moveaxis(outlook.offsets, 2, 0))

    def _own(self, vectors: Array) -> Array:
        """[2, 1] the held stone's row of `vectors` [8, 2]."""
        return at(vectors.swapaxes(0, 1), self._slot)[:, None]

    def _crossings(self, track: Array) -> tuple[Array, Array]:
        on_line, jumped = rules.crossing(track[:, :-1], track[:, 1:])
        begun = self._ticks[1:] > self._start.tick
        return on_line & begun, jumped & begun

    def _with_pushes(self, stones: Stones, tick: Array, now: Array, sign: float = 1.0) -> Stones:
        velocity = at(self._velocity, tick)
        position = at(self._position, tick) + velocity * (now - at(self._clock, tick))
        weight = sign * self._start.current[:, None]
        return Stones(stones.position + weight * position, stones.velocity + weight * velocity, stones.contacts)


def _drifted(stones: Stones, time: Array) -> Stones:
    return stones._replace(position=stones.position + stones.velocity * time)
