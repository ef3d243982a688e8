"""The multi-robot warehouse: robots carry the requested shelves to a goal, and must then put them back."""

import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field, field_validator

from bridges.aliases import ExternalState
from bridges.jumanji.base import JumanjiEnv, imported
from envs_native.api import Discrete, EnvSpec
from envs_native.settings import Count, Settings

BLOCKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}  # rows and columns of blocks of shelves
REQUESTS_PER_ROBOT = {"-easy": 2.0, None: 1.0, "-hard": 0.5}
NAME = re.compile(rf"(?P<size>{'|'.join(BLOCKS)})-(?P<robots>\d+)ag(?P<difficulty>-easy|-hard)?")
BLOCK_HEIGHT = 8
MAX_ROBOTS = 32
DIRECTIONS = 4


class Scenario(NamedTuple):
    rows: int
    columns: int
    robots: int
    requests: int

    @classmethod
    def named(cls, name: str) -> "Scenario":
        if not (match := NAME.fullmatch(name)):
            raise ValueError(
                f"should be like tiny-2ag or small-4ag-hard: {', '.join(BLOCKS)}; then -easy, -hard or neither"
            )
        rows, columns = BLOCKS[match["size"]]
        robots = int(match["robots"])
        if not 1 <= robots <= MAX_ROBOTS:
            raise ValueError(f"should have 1 to {MAX_ROBOTS} robots")
        requests = int(robots * REQUESTS_PER_ROBOT[match["difficulty"]])
        shelves = 2 * BLOCK_HEIGHT * (rows * columns - 1)  # one block is left out, before the goals
        if not 1 <= requests < shelves:
            raise ValueError(f"would request {requests} shelves at a time, and should request 1 to {shelves - 1}")
        return cls(rows, columns, robots, requests)


class WarehouseConfig(Settings):
    scenario: str = "tiny-2ag"
    """Size and robots, as in small-4ag; -easy after it doubles the shelves requested, and -hard halves them."""
    max_steps: Count = Field(500, ge=1, le=100_000)
    """Episode limit."""

    @field_validator("scenario")
    @classmethod
    def _readable(cls, name: str) -> str:
        Scenario.named(name)
        return name


class Warehouse(JumanjiEnv):
    """Every robot is handed 1 for each delivery. In Jumanji a collision ends the episode."""

    Config = WarehouseConfig

    def __init__(self, config: WarehouseConfig) -> None:
        self.config = config
        scenario = Scenario.named(config.scenario)
        generator = imported("robot_warehouse.generator").RandomGenerator(
            shelf_rows=scenario.rows,
            shelf_columns=scenario.columns,
            column_height=BLOCK_HEIGHT,
            num_agents=scenario.robots,
            sensor_range=1,
            request_queue_size=scenario.requests,
        )
        self._env = imported("robot_warehouse.env").RobotWarehouse(generator, time_limit=config.max_steps)
        self._is_collision = imported("robot_warehouse.utils").is_collision
        height, width = generator.grid_size
        features = int(self._env.num_obs_features)
        position = (height / 3, width / 3)  # all else is 0 or 1
        robot = (*position, *[1.0] * (1 + DIRECTIONS))
        self.spec = EnvSpec(
            num_agents=scenario.robots,
            features=(features,),
            action=Discrete(5),
            max_steps=config.max_steps,
            min_steps=min(32, config.max_steps),
            feature_scale=(*position, *[1.0] * (features - 2)),
            state_scale=robot * scenario.robots + (1.0,) * (2 * height * width),
            pooling="mean",
            lower_is_better=("collision_rate",),
            headline=("return", "collision_rate"),
            simulator="jumanji",
        )

    def metrics(self, state: ExternalState) -> dict[str, Array]:
        return {"collision_rate": self._terminated(state).astype(float)}

    def _terminated(self, state: ExternalState) -> Array:
        robots = jnp.arange(self.spec.num_agents)
        return jax.vmap(self._is_collision, (None, 0, 0))(state.grid, state.agents, robots).any()

    def _global_state(self, state: ExternalState) -> Array:
        """Each robot's row, column, load and direction; then the cells with a shelf, and those with a requested one."""
        agents = state.agents
        robots = jnp.column_stack([*agents.position, agents.is_carrying, jax.nn.one_hot(agents.direction, DIRECTIONS)])
        shelves = state.grid[0].ravel()  # each cell's, counted from 1
        requested = (shelves[:, None] == state.request_queue + 1).any(-1)
        return jnp.concatenate([robots.ravel(), shelves > 0, requested])
