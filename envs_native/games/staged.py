"""Games made of payoff tables, in which every agent sees the state and receives the team's reward."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, field_validator

from envs_native.api import Discrete, EnvSpec, Observation, TimeStep, team_step
from envs_native.settings import Count, Settings

MAX_PAYOFFS = 10_000
MAX_PLAYERS = 8


def _shared_view(state: Array, agents: int, available: Array | None = None) -> Observation:
    return Observation(jnp.tile(state, (agents, 1)), available, state)


class MatrixConfig(Settings):
    payoff: tuple[Any, ...] = ((8.0, -12.0, -12.0), (-12.0, 0.0, 0.0), (-12.0, 0.0, 0.0))
    """The team's reward, with one level of brackets for each agent; the outermost is the first agent's action."""

    @field_validator("payoff", mode="before")
    @classmethod
    def _a_full_table(cls, value: object) -> object:
        try:
            table = np.array(value, float)
        except (TypeError, ValueError, OverflowError):
            raise ValueError("should be a table of numbers in rows of one length, such as [[1,0],[0,2]]") from None
        if not table.ndim or not table.size or not (np.abs(table) < 1e30).all():
            raise ValueError("should be a table of finite numbers, such as [[1,0],[0,2]]")
        if table.size > MAX_PAYOFFS or table.ndim > MAX_PLAYERS:
            raise ValueError(f"should have at most {MAX_PAYOFFS:,} entries, for at most {MAX_PLAYERS} agents")
        return _nested_tuples(table)


def _nested_tuples(table: np.ndarray) -> object:
    return tuple(map(_nested_tuples, table)) if table.ndim else float(table)


class Matrix:
    """One step. The default table is that of Son et al. (2019), whose optimum no monotonic mixer can represent."""

    Config = MatrixConfig

    def __init__(self, config: MatrixConfig | None = None) -> None:
        self.config = config or MatrixConfig()
        self._payoff = np.array(self.config.payoff, np.float32)
        shape = self._payoff.shape
        self.spec = EnvSpec(len(shape), (1,), Discrete(max(shape)), max_steps=1, pooling="mean")

    def _observe(self) -> Observation:
        counts = np.array(self._payoff.shape)
        return _shared_view(jnp.ones(1), len(counts), jnp.arange(counts.max()) < counts[:, None])

    def reset(self, key: Array) -> tuple[tuple[()], TimeStep]:
        return (), team_step(self._observe())

    def step(self, key: Array, state: tuple[()], action: Array) -> tuple[tuple[()], TimeStep]:
        reward = jnp.asarray(self._payoff)[tuple(action)]
        return (), team_step(self._observe(), reward, terminated=True)

    def metrics(self, state: tuple[()]) -> dict[str, Array]:
        return {}


class TwoStep:
    """The first agent picks a table whose reward is always 7, or [[0, 1], [1, 8]] (Rashid et al., 2018)."""

    Config = Settings
    spec = EnvSpec(2, (3,), Discrete(2), max_steps=2, min_steps=2, pooling="mean")
    PAYOFFS = (((0, 0), (0, 0)), ((7, 7), (7, 7)), ((0, 1), (1, 8)))

    def __init__(self, config: Settings | None = None) -> None:
        self.config = config or Settings()

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        return jnp.int32(0), team_step(_shared_view(jax.nn.one_hot(0, 3), 2))

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, TimeStep]:
        reward = jnp.array(self.PAYOFFS, float)[state, action[0], action[1]]
        following = jnp.where(state == 0, 1 + action[0], state)
        return following, team_step(_shared_view(jax.nn.one_hot(following, 3), 2), reward, terminated=state > 0)

    def metrics(self, state: Array) -> dict[str, Array]:
        return {}


class MStepConfig(Settings):
    length: Count = Field(10, ge=2, le=1000)
    """Steps in a whole game, m; the best return is m + 3."""


class MStepState(NamedTuple):
    time: Array
    opening: Array  # the first joint action, 0 to 3


class MStep:
    """The reward is 1 while both agree and repeat their first move. Only the last step after (0, 0) can give 4.

    The game of Mahajan et al. (2019), in which a team must explore together to find that step.
    """

    Config = MStepConfig

    def __init__(self, config: MStepConfig | None = None) -> None:
        self.config = config or MStepConfig()
        length = self.config.length
        self.spec = EnvSpec(2, (length + 1 + 4,), Discrete(2), max_steps=length, pooling="mean")

    def _observe(self, state: MStepState) -> Observation:
        parts = jax.nn.one_hot(state.time, self.config.length + 1), jax.nn.one_hot(state.opening, 4)
        return _shared_view(jnp.concatenate(parts), 2)

    def reset(self, key: Array) -> tuple[MStepState, TimeStep]:
        state = MStepState(jnp.int32(0), jnp.int32(0))
        return state, team_step(self._observe(state))

    def step(self, key: Array, state: MStepState, action: Array) -> tuple[MStepState, TimeStep]:
        joint = 2 * action[0] + action[1]
        state = MStepState(state.time + 1, jnp.where(state.time == 0, joint, state.opening))
        kept = (joint == state.opening) & (action[0] == action[1])
        last = state.time >= self.config.length
        reward = jnp.where(last & (state.opening == 0), jnp.where(joint == 3, 4.0, 1.0), kept)
        return state, team_step(self._observe(state), reward, terminated=last | ~kept)

    def metrics(self, state: MStepState) -> dict[str, Array]:
        return {}
