"""Level-Based Foraging: agents load food together, where their levels add up to its level."""

import re
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from pydantic import Field, field_validator

from bridges.aliases import ExternalState
from bridges.jumanji.base import JumanjiEnv, imported
from envs_native.api import Discrete, EnvSpec
from envs_native.settings import Count, Settings

NAME = re.compile(r"(?:(?P<sight>\d+)s-)?(?P<size>\d+)x(?P=size)-(?P<agents>\d+)p-(?P<foods>\d+)f(?P<coop>-coop)?")
MAX_SIZE = 100
CELLS_PER_FOOD = 5  # its own and the four beside it, where no other food may lie
TYPICAL_LEVEL = 2.0
UNSEEN = (-1, -1, 0)  # row, column and level, as Jumanji shows what is eaten or out of sight


class Scenario(NamedTuple):
    size: int
    sight: int
    agents: int
    foods: int
    cooperative: bool

    @classmethod
    def named(cls, name: str) -> "Scenario":
        if not (match := NAME.fullmatch(name)):
            raise ValueError("should be like 8x8-2p-2f, with 2s- before it for a sight of 2, or -coop after it")
        size = int(match["size"])
        scenario = cls(
            size, int(match["sight"] or size), int(match["agents"]), int(match["foods"]), bool(match["coop"])
        )
        if not 5 <= size <= MAX_SIZE:
            raise ValueError(f"should have a grid from 5x5 to {MAX_SIZE}x{MAX_SIZE}")
        if not 1 <= scenario.sight <= size:
            raise ValueError(f"should have a sight from 1 to {size}")
        if not 1 <= scenario.agents <= 2 * size:  # Jumanji is only sure to find them room in the first and last row
            raise ValueError(f"should have 1 to {2 * size} agents on that grid")
        if not 0 < CELLS_PER_FOOD * scenario.foods < (size - 2) ** 2 - scenario.agents:
            raise ValueError("should have at least one food, and a grid with room to keep the foods apart")
        return scenario


class ForagingConfig(Settings):
    scenario: str = "8x8-2p-2f-coop"
    """Grid, agents and foods, as in 15x15-4p-3f; 2s- before it limits sight, and with -coop no agent eats alone."""
    max_steps: Count = Field(100, ge=1, le=100_000)
    """Episode limit. Jumanji's is 100, and that of the lbforaging package 50."""

    @field_validator("scenario")
    @classmethod
    def _readable(cls, name: str) -> str:
        Scenario.named(name)
        return name


class Foraging(JumanjiEnv):
    """Each agent is rewarded with its share of a food, so that the team's return is 1 once all is eaten."""

    Config = ForagingConfig
    background = "black"

    def __init__(self, config: ForagingConfig) -> None:
        self.config = config
        scenario = Scenario.named(config.scenario)
        generator = imported("lbf.generator").RandomGenerator(
            grid_size=scenario.size,
            num_agents=scenario.agents,
            num_food=scenario.foods,
            fov=scenario.sight,
            force_coop=scenario.cooperative,
        )
        self._env = imported("lbf.env").LevelBasedForaging(generator, time_limit=config.max_steps)
        entities = scenario.foods + scenario.agents
        window = min(2 * scenario.sight + 1, scenario.size)
        self.spec = EnvSpec(
            num_agents=scenario.agents,
            features=(3 * entities,),
            action=Discrete(6),
            max_steps=config.max_steps,
            min_steps=min(scenario.size, config.max_steps),
            feature_scale=_entity_scale(window) * entities,
            state_scale=_entity_scale(scenario.size) * entities,
            score="food_eaten",
            headline=("food_eaten", "return"),
            simulator="jumanji",
        )

    def metrics(self, state: ExternalState) -> dict[str, Array]:
        """The share of the foods, by their number. The return weighs each by its level."""
        return {"food_eaten": state.food_items.eaten.mean()}

    def _terminated(self, state: ExternalState) -> Array:
        return state.food_items.eaten.all()

    def _global_state(self, state: ExternalState) -> Array:
        """Row, column and level of each food and then of each agent."""
        foods = jnp.column_stack([state.food_items.position, state.food_items.level])
        foods = jnp.where(state.food_items.eaten[:, None], jnp.array(UNSEEN), foods)
        agents = jnp.column_stack([state.agents.position, state.agents.level])
        return jnp.concatenate([foods, agents]).ravel()


def _entity_scale(cells: int) -> tuple[float, float, float]:
    """Of a row, a column and a level. A coordinate's deviation is about a third of the `cells` that it runs over."""
    return cells / 3, cells / 3, TYPICAL_LEVEL
