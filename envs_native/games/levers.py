"""The lever game of Sukhbaatar, Szlam and Fergus (2016), which cannot be won without messages."""

from typing import Self

import jax
from jax import Array
from pydantic import Field, model_validator

from envs_native.api import Discrete, EnvSpec, Observation, TimeStep, team_step
from envs_native.settings import Count, Settings


class LeversConfig(Settings):
    levers: Count = Field(3, ge=2, le=100)
    """Levers, and agents drawn to pull them."""
    pool: Count = Field(10, ge=2, le=10_000)
    """Identities from which the agents are drawn."""

    @model_validator(mode="after")
    def _enough_agents(self) -> Self:
        if self.pool < self.levers:
            raise ValueError(f"env.pool={self.pool} should be at least env.levers={self.levers}")
        return self


class Levers:
    """Each agent sees only who it is, and pulls a lever. The reward is the share of the levers that were pulled."""

    Config = LeversConfig

    def __init__(self, config: LeversConfig | None = None) -> None:
        self.config = config = config or LeversConfig()
        self.spec = EnvSpec(
            config.levers,
            (config.pool,),
            Discrete(config.levers),
            max_steps=1,
            pooling="mean",
            anonymous=True,
            feature_scale=(config.pool**-0.5,),  # the root mean square of a one-hot row
        )

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        drawn = jax.lax.top_k(jax.random.uniform(key, (self.config.pool,)), self.config.levers)[1]
        return drawn, team_step(Observation(jax.nn.one_hot(drawn, self.config.pool)))

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, TimeStep]:
        pulled = jax.nn.one_hot(action, self.config.levers).max(0)
        return state, team_step(Observation(jax.nn.one_hot(state, self.config.pool)), pulled.mean(), terminated=True)

    def metrics(self, state: Array) -> dict[str, Array]:
        return {}
