"""Collecting experience from a batch of env copies, as pure functions.

Each copy yields one unbroken stream of timesteps. An episode's final timestep stays in the stream, so a learner can
bootstrap from it; the action chosen there is ignored, and the next slot holds the first timestep of a new episode.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import Env, TimeStep
from envs_native.capabilities import ResetsInPlace, training_reset
from jaxmarl_lab.trees import Carry, PyTree, select

Act = Callable[[Array, Carry, TimeStep], tuple[Carry, Array, PyTree]]
"""(keys, carry, timestep) to (carry, action, whatever the learner wants recorded), all batched over copies."""
InitialCarry = Callable[[Array], Carry]
Watch = Callable[[PyTree], PyTree]

FAULTS = {1: "a reward", 2: "an observation"}
"""What an env may give that is not finite. The runner then stops, and does not blame the learner."""


class Tally(NamedTuple):
    """The team's returns in one copy, as evaluation counts them: of the first team, unshaped and unscaled."""

    running: Array  # of the episode under way
    whole: Array  # it has been counted from its start, which one from an earlier checkpoint has not
    total: Array  # of the episodes that have ended since `drain_returns`
    episodes: Array  # their number


class Copies(NamedTuple):
    """What passes from one rollout to the next. Every leaf has a leading axis over the copies."""

    key: Array
    state: PyTree
    timestep: TimeStep
    carry: Carry  # the policy's
    fault: PyTree = None  # the first of `FAULTS` that the env has shown, or 0
    tally: Tally | None = None


class Trajectory(NamedTuple):
    """Leaves are [time, copies, ...]. `timestep.reward` is for the action of the slot before."""

    timestep: TimeStep
    action: Array
    record: PyTree
    watched: PyTree = None


def fault_in(timestep: TimeStep) -> Array:
    """The key in `FAULTS` of what is not finite in one timestep, or 0."""
    features = timestep.obs.features.reshape(len(timestep.present), -1)
    unreadable = (timestep.present[:, None] & ~jnp.isfinite(features)).any()
    return jnp.where(jnp.isfinite(timestep.reward).all(), 2 * unreadable, 1).astype(jnp.int32)


def first_fault(before: Array, action: Array | None, after: TimeStep) -> Array:
    """What follows an action that is itself not finite is no fault of the env."""
    excused = False if action is None else ~jnp.isfinite(action).all()
    return jnp.where((before > 0) | excused, before, fault_in(after))


class Rewarded(Protocol):
    @property
    def reward(self) -> Array: ...

    @property
    def shaping(self) -> Array | None: ...


def shaped_reward(timestep: Rewarded, weight: Array | float) -> Array:
    """What a learner learns from in a timestep or a segment, where `weight` is `hyper["shaping_weight"]`."""
    return timestep.reward if timestep.shaping is None else timestep.reward + weight * timestep.shaping


def start(env: Env, initial_carry: InitialCarry, key: Array, count: int) -> Copies:
    def one(key: Array) -> Copies:
        key, reset_key, carry_key = jax.random.split(key, 3)
        state, timestep = training_reset(env)(reset_key)
        tally = Tally(jnp.zeros(()), jnp.bool_(True), jnp.zeros(()), jnp.int32(0))
        return Copies(key, state, timestep, initial_carry(carry_key), fault_in(timestep), tally)

    return jax.vmap(one)(jax.random.split(key, count))


def restart(env: Env, initial_carry: InitialCarry, key: Array, copies: Copies) -> Copies:
    """Begin a new episode in the copies whose own is over."""
    fresh = start(env, initial_carry, key, len(copies.key))
    fresh = fresh._replace(fault=jnp.where(copies.fault > 0, copies.fault, fresh.fault))
    tally = copies.tally and copies.tally._replace(whole=jnp.ones_like(copies.tally.whole))
    fresh = fresh._replace(tally=tally)
    return select(copies.timestep.done, fresh, copies)


def spare_starts(env: Env, steps: int) -> int:
    """How many fresh starts a rollout of `steps` prepares for each copy."""
    return -(-steps // (env.spec.min_steps + 1))


def collect(
    env: Env, initial_carry: InitialCarry | None, act: Act, copies: Copies, steps: int, watch: Watch | None = None
) -> tuple[Copies, Trajectory]:
    """Advance every copy by `steps` slots. `watch` picks what to keep of each slot's env state.

    Without `initial_carry` no episode is begun, and the caller may `restart` between rollouts.
    """
    spares = spare_starts(env, steps)
    keys = jax.vmap(lambda key: jax.random.split(key, 1 + 2 * spares + 2 * steps), out_axes=1)(copies.key)
    next_keys, reset_keys, carry_keys, act_keys, step_keys = jnp.split(keys, np.cumsum([1, spares, spares, steps]))
    supply = initial_carry and _Supply(env, initial_carry, reset_keys, carry_keys)

    def one_step(loop: tuple[Copies, _Stock | None], keys: tuple[Array, Array]) -> tuple[PyTree, Trajectory]:
        now, stock = loop
        act_keys, step_keys = keys
        done = now.timestep.done
        carry, action, record = act(act_keys, now.carry, now.timestep)
        if isinstance(env, ResetsInPlace):
            world = jax.vmap(env.step_or_reset)(step_keys, now.state, action, done)
        else:
            world = jax.vmap(env.step)(step_keys, now.state, action)
        if supply and stock:
            stock, fresh = supply.take(stock, done)
            carry = select(done, fresh.carry, carry)
            world = world if fresh.world is None else select(done, fresh.world, world)
        state, timestep = world
        fault = None if now.fault is None else jax.vmap(first_fault)(now.fault, action, timestep)
        watched = watch and jax.vmap(watch, axis_size=len(done))(now.state)  # a state may have no arrays
        return (Copies(now.key, state, timestep, carry, fault), stock), Trajectory(
            now.timestep, action, record, watched
        )

    first = (
        copies._replace(key=next_keys[0], tally=None),
        supply and (supply.full(steps) if hardware.on_gpu() else supply.empty(copies)),
    )
    (last, _), trajectory = jax.lax.scan(one_step, first, (act_keys, step_keys))
    if copies.tally is None:
        return last, trajectory
    reward = env.spec.team_reward(jnp.concatenate([trajectory.timestep.reward[1:], last.timestep.reward[None]]))
    done = jnp.concatenate([trajectory.timestep.done, last.timestep.done[None]])
    return last._replace(tally=_tallied(copies.tally, reward, done, resets=bool(supply))), trajectory


def _tallied(tally: Tally, reward: Array, done: Array, resets: bool) -> Tally:
    """After a rollout, with the `reward` [T, copies] for each slot and `done` [T + 1, copies] before and after it.

    It stands outside the loop over steps, where each of its kernels would run T times.
    """
    slots = len(reward)
    slot = jnp.arange(slots)[:, None]
    first_end = jnp.where(done[:-1], slot, slots).min(0)
    if resets:
        counted = ~done[:-1] & (tally.whole | (slot > first_end))
        whole = tally.whole | (first_end < slots)
    else:
        counted = tally.whole & (slot < first_end)
        whole = tally.whole
    ends = counted & done[1:]
    last_end = jnp.where(ends, slot, -1).max(0)
    closed = jnp.where(counted & (slot <= last_end), reward, 0).sum(0)
    still_open = jnp.where(counted & (slot > last_end), reward, 0).sum(0)
    return Tally(
        running=jnp.where(last_end < 0, tally.running, 0) + still_open,
        whole=whole,
        total=tally.total + jnp.where(last_end < 0, 0, tally.running) + closed,
        episodes=tally.episodes + ends.sum(0, dtype=jnp.int32),
    )


def drain_returns(state: PyTree) -> tuple[PyTree, tuple[Array, Array] | None]:
    """Take the ended episodes out of all `Copies` in a learner's state: the sum of their returns, and their number.

    Those two are None if it holds no copies.
    """
    parts, structure = jax.tree.flatten(state, is_leaf=lambda node: isinstance(node, Tally))
    tallies = {at: part for at, part in enumerate(parts) if isinstance(part, Tally)}
    if not tallies:
        return state, None
    for at, tally in tallies.items():
        parts[at] = tally._replace(total=jnp.zeros_like(tally.total), episodes=jnp.zeros_like(tally.episodes))
    total = jnp.stack([tally.total.sum() for tally in tallies.values()]).sum()
    episodes = jnp.stack([tally.episodes.sum() for tally in tallies.values()]).sum()
    return jax.tree.unflatten(structure, parts), (total, episodes.astype(total.dtype))


def truncate(state: PyTree, now: Array) -> PyTree:
    """If `now`, end the episodes of all `Copies` in a learner's state as a time limit would, but uncounted."""

    def cut(part: PyTree) -> PyTree:
        if not isinstance(part, Copies):
            return part
        timestep = part.timestep._replace(truncated=part.timestep.truncated | (now & ~part.timestep.done))
        tally = part.tally and part.tally._replace(running=jnp.where(now, 0, part.tally.running))
        return part._replace(timestep=timestep, tally=tally)

    return jax.tree.map(cut, state, is_leaf=lambda node: isinstance(node, Copies))


class _Start(NamedTuple):
    world: PyTree  # the env's state and first timestep; None for an env that resets in place
    carry: Carry


class _Stock(NamedTuple):
    starts: _Start  # [spares, copies, ...]
    first: Array  # [copies] the number of the first of them
    used: Array  # [copies] starts so far in this rollout


class _Supply(NamedTuple):
    """Under `vmap`, a reset on every step would cost on every step. So starts are prepared ahead: as many as
    `spec.min_steps` foresees, and more when a copy runs out. A GPU would have to ask the host on every step whether
    one has, so there all that could be needed are prepared at once. Both draw the same starts.
    """

    env: Env
    initial_carry: InitialCarry
    reset_keys: Array  # [spares, copies]
    carry_keys: Array

    def empty(self, copies: Copies) -> _Stock:
        spares, count = self.reset_keys.shape
        like = _Start(None if isinstance(self.env, ResetsInPlace) else (copies.state, copies.timestep), copies.carry)
        starts = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (spares, *leaf.shape)), like)
        return _Stock(starts, jnp.full(count, -spares, jnp.int32), jnp.zeros(count, jnp.int32))

    def full(self, steps: int) -> _Stock:
        """For episodes of a single step, each of which takes two slots."""
        first = jnp.zeros(self.reset_keys.shape[1], jnp.int32)
        return _Stock(self._prepare(first, -(-steps // 2)), first, first)

    def take(self, stock: _Stock, wanted: Array) -> tuple[_Stock, _Start]:
        """Each copy's next start, which is used up where it is `wanted`."""
        spares, count = self.reset_keys.shape

        def has_run_out(stock: _Stock) -> Array:
            return (wanted & (stock.used - stock.first >= spares)).any()

        def restocked(stock: _Stock) -> _Stock:
            # It is `used`, but with that alone XLA lifts the resets out of the loop and always runs them.
            first = jnp.maximum(stock.first, stock.used)
            return _Stock(self._prepare(first, spares), first, stock.used)

        if not hardware.on_gpu():
            # A loop of one round or none, since under `vmap` over seeds a `cond` would always run.
            stock = jax.lax.while_loop(has_run_out, restocked, stock)
        place = stock.used - stock.first
        fresh = jax.tree.map(lambda leaf: leaf[jnp.minimum(place, len(leaf) - 1), jnp.arange(count)], stock.starts)
        return stock._replace(used=stock.used + wanted), fresh

    def _prepare(self, first: Array, size: int) -> _Start:
        numbered = jax.vmap(partial(_numbered_keys, size=size), (1, 0), 1)
        carry = jax.vmap(jax.vmap(self.initial_carry))(numbered(self.carry_keys, first))
        if isinstance(self.env, ResetsInPlace):
            return _Start(None, carry)
        return _Start(jax.vmap(jax.vmap(training_reset(self.env)))(numbered(self.reset_keys, first)), carry)


def _numbered_keys(keys: Array, first: Array, size: int) -> Array:
    """`size` of an endless series that begins with `keys`, from its number `first` on."""
    lap, place = jnp.divmod(first + jnp.arange(size), len(keys))
    return jnp.where(lap > 0, jax.vmap(jax.random.fold_in)(keys[place], lap), keys[place])
