"""Who plays each seat of a training game, in an env where two agents take turns."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Env, TimeStep
from envs_native.capabilities import Spars, training_reset
from jaxmarl_lab.trees import PyTree, select

BOTH = -1  # in place of the learner's seat, where it plays against itself


class Seated(NamedTuple):
    world: PyTree
    seat: Array  # the learner's
    partner: tuple[Array, TimeStep] | None  # the data of a sparring partner's key for this game, and what it is shown


class Seating:
    """`env`, where the learner plays both seats, or in a `sparring` share of the games one against the env's partner.

    With a `seat` it plays that one, against whoever gives the other's actions, and games begin as measured ones do.
    """

    def __init__(self, env: Env, sparring: float, seat: Array | None = None) -> None:
        self.spec = env.spec
        self._env = env
        self._seat = seat
        self._share = sparring if seat is None else 0.0
        self._partner: Any = env.sparring_partner() if self._share and isinstance(env, Spars) else None

    def reset(self, key: Array) -> tuple[Seated, TimeStep]:
        world, timestep = (training_reset(self._env) if self._seat is None else self._env.reset)(key)
        if not self._share:
            return Seated(world, jnp.int32(BOTH) if self._seat is None else self._seat, None), timestep
        seat_key, partner_key = jax.random.split(jax.random.fold_in(key, 100))
        seat = (2 * jax.random.uniform(seat_key) / self._share).astype(jnp.int32)
        return Seated(world, jnp.where(seat < 2, seat, BOTH), (jax.random.key_data(partner_key), timestep)), timestep

    def step(self, key: Array, state: Seated, action: Array) -> tuple[Seated, TimeStep]:
        if state.partner:
            scripted = self._partner(jax.random.wrap_key_data(state.partner[0]), state.world, state.partner[1])
            action = select(jnp.arange(2) == 1 - state.seat, scripted, action)
        world, timestep = self._env.step(key, state.world, action)
        return Seated(world, state.seat, state.partner and (state.partner[0], timestep)), timestep

    def metrics(self, state: Seated) -> dict[str, Array]:
        return self._env.metrics(state.world)
