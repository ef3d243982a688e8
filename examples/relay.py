"""An env of your own. From the clone's root:

python -m jaxmarl_lab.train algo=qmix env=custom env.target=examples.relay:Relay env.length=4 steps=1e5
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import Discrete, EnvSpec, Observation, Settings, TimeStep, team_step


class RelayConfig(Settings):
    length: int = 5
    """Cells from the middle of the corridor to each end."""


class RelayState(NamedTuple):
    place: Array  # [2] each agent's cell, 0 in the middle
    time: Array


class Relay:
    """Two agents walk a corridor. The team earns 1 once there is one at each end, and loses 0.02 a step until then."""

    Config = RelayConfig  # optional: its fields become the env.KEY settings

    def __init__(self, config: RelayConfig) -> None:
        self.length = config.length
        self.spec = EnvSpec(
            num_agents=2,
            features=(2,),
            action=Discrete(3),  # left, stay, right
            max_steps=4 * config.length,
            pooling="mean",  # each agent is handed the team's whole reward
            headline=("return", "solved"),
        )

    def reset(self, key: Array) -> tuple[RelayState, TimeStep]:
        state = RelayState(jax.random.randint(key, (2,), -1, 2), jnp.int32(0))
        return state, team_step(self._observe(state))

    def step(self, key: Array, state: RelayState, action: Array) -> tuple[RelayState, TimeStep]:
        state = RelayState(jnp.clip(state.place + action - 1, -self.length, self.length), state.time + 1)
        solved = self._solved(state)
        out_of_time = ~solved & (state.time >= self.spec.max_steps)
        return state, team_step(self._observe(state), jnp.where(solved, 1.0, -0.02), solved, out_of_time)

    def metrics(self, state: RelayState) -> dict[str, Array]:
        return {"solved": self._solved(state).astype(float)}

    def _solved(self, state: RelayState) -> Array:
        return jnp.abs(state.place[0] - state.place[1]) == 2 * self.length

    def _observe(self, state: RelayState) -> Observation:
        features = jnp.stack([state.place, state.place[::-1]], -1) / self.length  # its own place, then the other's
        available = jnp.stack([state.place > -self.length, jnp.ones(2, bool), state.place < self.length], -1)
        return Observation(features, available)
