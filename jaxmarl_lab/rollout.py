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


class Copies(NamedTuple):
    """What passes from one rollout to the next. Every leaf has a leading axis over the copies."""

    key: Array
    state: Any
    timestep: TimeStep
    carry: Any  # the policy's memory


class Trajectory(NamedTuple):
    """Leaves are [time, copies, ...]. `timestep.reward` pays for the action of the slot before."""

    timestep: TimeStep
    action: Array
    record: Any
    watched: Any = None


def start(env: Env[Any], initial_carry: Callable[[Array], Any], key: Array, count: int) -> Copies:
    def one(key: Array) -> Copies:
        key, reset_key, carry_key = jax.random.split(key, 3)
        return Copies(key, *env.reset(reset_key), initial_carry(carry_key))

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

    Under `vmap`, a reset inside the loop would be paid for on every step, so starts are prepared ahead. A copy that
    ends more episodes than `spec.min_steps` foresaw goes through its starts again.
    """
    spares = spare_starts(env, steps)
    keys = jax.vmap(lambda key: jax.random.split(key, 1 + 2 * spares + 2 * steps), out_axes=1)(copies.key)
    reset_keys, carry_keys = keys[1 : 1 + spares], keys[1 + spares : 1 + 2 * spares]
    act_keys, step_keys = keys[-2 * steps : -steps], keys[-steps:]
    carries = jax.vmap(jax.vmap(initial_carry))(carry_keys)
    starts: Any = None if isinstance(env, ResetsInPlace) else jax.vmap(jax.vmap(env.reset))(reset_keys)

    def one_step(loop: tuple[Copies, Array], keys: tuple[Array, Array]) -> tuple[tuple[Copies, Array], Trajectory]:
        now, used = loop
        carry, action, record = act(keys[0], now.carry, now.timestep)
        done, spare = now.timestep.done, (used % spares, jnp.arange(len(used)))
        if isinstance(env, ResetsInPlace):
            state, timestep = jax.vmap(env.step_or_reset)(keys[1], now.state, action, done)
        else:
            state, timestep = select(done, take(starts, spare), jax.vmap(env.step)(keys[1], now.state, action))
        after = Copies(now.key, state, timestep, select(done, take(carries, spare), carry))
        watched = watch and jax.vmap(watch, axis_size=len(done))(now.state)  # a state may have no arrays
        return (after, used + done), Trajectory(now.timestep, action, record, watched)

    first = copies._replace(key=keys[0]), jnp.zeros(len(copies.key), jnp.int32)
    (copies, _), trajectory = jax.lax.scan(one_step, first, (act_keys, step_keys))
    return copies, trajectory
