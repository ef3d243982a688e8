"""Collecting experience from a batch of env copies, as pure functions.

Each copy yields one unbroken stream of timesteps. An episode's final timestep stays in the stream, so a learner can
bootstrap from it; the action chosen there is ignored, and the next slot holds the first timestep of a new episode.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, TimeStep
from envs_native.capabilities import ResetsInPlace
from jaxmarl_lab.trees import select, size_in_bytes, take

Act = Callable[[Array, Any, TimeStep], tuple[Any, Array, Any]]
"""(keys, carry, timestep) to (carry, action, whatever the learner wants recorded), all batched over copies."""


FAULTS = {1: "a reward", 2: "an observation"}
"""What an env may give that is not finite. The runner then stops, and does not blame the learner."""


class Copies(NamedTuple):
    """What passes from one rollout to the next. Every leaf has a leading axis over the copies."""

    key: Array
    state: Any
    timestep: TimeStep
    carry: Any  # the policy's memory
    fault: Any = None  # the first of `FAULTS` that the env has shown, or 0


class Trajectory(NamedTuple):
    """Leaves are [time, copies, ...]. `timestep.reward` pays for the action of the slot before."""

    timestep: TimeStep
    action: Array
    record: Any
    watched: Any = None


class _Starts(NamedTuple):
    """The next few episodes of each copy, [spares, copies, ...]."""

    world: Any  # the env's state and first timestep; None for an env that resets in place
    carry: Any


def fault_in(timestep: TimeStep) -> Array:
    """The key in `FAULTS` of what is not finite in one timestep, or 0."""
    features = timestep.obs.features.reshape(len(timestep.present), -1)
    blind = (timestep.present[:, None] & ~jnp.isfinite(features)).any()
    return jnp.where(jnp.isfinite(timestep.reward).all(), 2 * blind, 1).astype(jnp.int32)


def first_fault(before: Array, action: Array | None, after: TimeStep) -> Array:
    """What follows an action that is itself not finite is no fault of the env."""
    excused = False if action is None else ~jnp.isfinite(action).all()
    return jnp.where((before > 0) | excused, before, fault_in(after))


def shaped_reward(timestep: TimeStep, weight: Array | float) -> Array:
    """What a learner learns from, where `weight` is `hyper["shaping_weight"]`."""
    return timestep.reward if timestep.shaping is None else timestep.reward + weight * timestep.shaping


def start(env: Env[Any], initial_carry: Callable[[Array], Any], key: Array, count: int) -> Copies:
    def one(key: Array) -> Copies:
        key, reset_key, carry_key = jax.random.split(key, 3)
        state, timestep = env.reset(reset_key)
        return Copies(key, state, timestep, initial_carry(carry_key), fault_in(timestep))

    return jax.vmap(one)(jax.random.split(key, count))


def spare_starts(env: Env[Any], steps: int) -> int:
    """How many fresh starts a rollout of `steps` prepares for each copy."""
    return -(-steps // (env.spec.min_steps + 1))


def copy_bytes(env: Env[Any], steps: int) -> int:
    """Roughly what the env takes for each copy in a rollout of `steps`."""
    return size_in_bytes(jax.eval_shape(lambda: env.reset(jax.random.key(0)))) * (8 + spare_starts(env, steps))


def collect(
    env: Env[Any],
    initial_carry: Callable[[Array], Any],
    act: Act,
    copies: Copies,
    steps: int,
    watch: Callable[[Any], Any] | None = None,
) -> tuple[Copies, Trajectory]:
    """Advance every copy by `steps` slots. `watch` picks what to keep of each slot's env state.

    Under `vmap`, a reset on every step would be paid for on every step, so starts are prepared ahead: as many as
    `spec.min_steps` foresees, and more when a copy runs out.
    """
    spares, count = spare_starts(env, steps), len(copies.key)
    keys = jax.vmap(lambda key: jax.random.split(key, 1 + 2 * spares + 2 * steps), out_axes=1)(copies.key)
    reset_keys, carry_keys = keys[1 : 1 + spares], keys[1 + spares : 1 + 2 * spares]
    act_keys, step_keys = keys[-2 * steps : -steps], keys[-steps:]

    def prepare(first: Array) -> _Starts:
        """Each copy's starts from its number `first` [copies] on."""
        numbered = jax.vmap(_numbered_keys, (1, 0), 1)
        carry = jax.vmap(jax.vmap(initial_carry))(numbered(carry_keys, first))
        if isinstance(env, ResetsInPlace):
            return _Starts(None, carry)
        return _Starts(jax.vmap(jax.vmap(env.reset))(numbered(reset_keys, first)), carry)

    def one_step(loop: tuple[Copies, Array, Any], keys: tuple[Array, Array]) -> tuple[Any, Trajectory]:
        now, used, stock = loop
        carry, action, record = act(keys[0], now.carry, now.timestep)
        done = now.timestep.done

        def is_used_up(stock: tuple[Array, _Starts]) -> Array:
            return (done & (used - stock[0] >= spares)).any()

        def restocked(stock: tuple[Array, _Starts]) -> tuple[Array, _Starts]:
            first = jnp.maximum(stock[0], used)  # it is `used`, but XLA would lift the resets out and run them always
            return first, prepare(first)

        # A loop of one round or none, since under `vmap` over seeds a `cond` would always run.
        first, starts = stock = jax.lax.while_loop(is_used_up, restocked, stock)
        fresh = take(starts, (jnp.minimum(used - first, spares - 1), jnp.arange(count)))
        if isinstance(env, ResetsInPlace):
            state, timestep = jax.vmap(env.step_or_reset)(keys[1], now.state, action, done)
        else:
            state, timestep = select(done, fresh.world, jax.vmap(env.step)(keys[1], now.state, action))
        fault = None if now.fault is None else jax.vmap(first_fault)(now.fault, action, timestep)
        after = Copies(now.key, state, timestep, select(done, fresh.carry, carry), fault)
        watched = watch and jax.vmap(watch, axis_size=count)(now.state)  # a state may have no arrays
        return (after, used + done, stock), Trajectory(now.timestep, action, record, watched)

    used = jnp.zeros(count, jnp.int32)
    like = _Starts(None if isinstance(env, ResetsInPlace) else (copies.state, copies.timestep), copies.carry)
    empty = used - spares, jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (spares, *leaf.shape)), like)
    first = copies._replace(key=keys[0]), used, empty
    last, trajectory = jax.lax.scan(one_step, first, (act_keys, step_keys))
    return last[0], trajectory


def _numbered_keys(keys: Array, first: Array) -> Array:
    """As many of an endless series that begins with `keys`, from its number `first` on."""
    lap, place = jnp.divmod(first + jnp.arange(len(keys)), len(keys))
    return jnp.where(lap > 0, jax.vmap(jax.random.fold_in)(keys[place], lap), keys[place])
