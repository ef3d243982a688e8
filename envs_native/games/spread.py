"""Cooperative navigation (Lowe et al., 2017): cover every landmark, and do not collide."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from envs_native.api import Box, Discrete, EnvSpec, Graph, Observation, TimeStep, random_action, team_step
from envs_native.capabilities import Baseline
from envs_native.settings import Count, Settings

RADIUS = 0.15
TICK = 0.1
DRAG = 0.25
THRUST = 5.0
STIFFNESS = 100.0  # of the spring that parts two agents
SOFTNESS = 1e-3  # the depth over which the spring sets in
PUSHES = ((0.0, 0.0), (-1.0, 0.0), (1.0, 0.0), (0.0, -1.0), (0.0, 1.0))


class SpreadConfig(Settings):
    num_agents: Count = Field(3, ge=2, le=200)
    """Agents, and landmarks."""
    max_steps: Count = Field(25, ge=1, le=10_000)
    """Steps in an episode."""
    actions: Literal["discrete", "continuous"] = "discrete"
    """Stay, left, right, down or up; or a force from -1 to 1 along each axis."""
    neighbours: Count = Field(2, ge=1, le=32)
    """Nearest agents that each is linked to in the graph."""


class SpreadState(NamedTuple):
    position: Array  # [agents, 2]
    velocity: Array  # [agents, 2]
    landmarks: Array  # [agents, 2]
    time: Array
    collisions: Array  # touching pairs, summed over steps


def _offsets(origins: Array, points: Array) -> tuple[Array, Array]:
    """From each origin to each point: the vectors [origins, points, 2] and their lengths."""
    offset = points[None] - origins[:, None]
    return offset, jnp.sqrt(offset[..., 0] ** 2 + offset[..., 1] ** 2)


class Spread:
    Config = SpreadConfig

    def __init__(self, config: SpreadConfig | None = None) -> None:
        self.config = config = config or SpreadConfig()
        count = config.num_agents
        self._others = np.array([[other for other in range(count) if other != agent] for agent in range(count)])
        self.spec = EnvSpec(
            num_agents=count,
            features=(4 * count + 2,),
            action=Discrete(len(PUSHES)) if config.actions == "discrete" else Box(2),
            max_steps=config.max_steps,
            min_steps=config.max_steps,
            lower_is_better=("distance", "collisions"),
            headline=("return", "distance", "collisions"),
        )

    def reset(self, key: Array) -> tuple[SpreadState, TimeStep]:
        position, landmarks = jax.random.uniform(key, (2, self.spec.num_agents, 2), minval=-1.0)
        state = SpreadState(position, jnp.zeros_like(position), landmarks, jnp.int32(0), jnp.zeros(()))
        return state, team_step(self._observe(state))

    def step(self, key: Array, state: SpreadState, action: Array) -> tuple[SpreadState, TimeStep]:
        push = jnp.array(PUSHES)[action] if self.config.actions == "discrete" else jnp.clip(action, -1, 1)
        offset, distance = _offsets(state.position, state.position)
        overlap = SOFTNESS * jax.nn.softplus(jnp.maximum((2 * RADIUS - distance) / SOFTNESS, -30.0))
        contact = offset * (overlap / jnp.maximum(distance, 1e-6))[..., None]
        force = THRUST * push - STIFFNESS * contact.sum(1)
        position = state.position + TICK * state.velocity
        touching = (_offsets(position, position)[1] < 2 * RADIUS).sum(-1) - 1
        velocity = (1 - DRAG) * state.velocity + TICK * force
        state = SpreadState(position, velocity, state.landmarks, state.time + 1, state.collisions + touching.sum() / 2)
        reward = -(self._gaps(state).sum() + touching) / 2
        return state, team_step(self._observe(state), reward, truncated=state.time >= self.config.max_steps)

    def metrics(self, state: SpreadState) -> dict[str, Array]:
        return {"distance": self._gaps(state).mean(), "collisions": state.collisions}

    def baselines(self) -> Mapping[str, Baseline]:
        return {"random": lambda key, _, now: random_action(key, self.spec, now.obs), "nearest": self._to_nearest}

    def render(self, states: SpreadState, path: Path, title: str = "") -> None:
        from envs_native.games.spread_draw import draw_episode

        draw_episode(np.asarray(states.position), np.asarray(states.landmarks[0]), RADIUS, path, title)

    def _gaps(self, state: SpreadState) -> Array:
        """Each landmark's distance to the agent nearest to it."""
        return _offsets(state.landmarks, state.position)[1].min(-1)

    def _observe(self, state: SpreadState) -> Observation:
        count = self.spec.num_agents
        rows = np.arange(count)[:, None]
        offset, distance = _offsets(state.position, state.position)
        offset = offset[rows, self._others]
        distance = distance[rows, self._others]
        parts = state.velocity, state.position, _offsets(state.position, state.landmarks)[0], offset
        neighbours = jnp.asarray(self._others, jnp.int32)
        if self.config.neighbours < count - 1:
            nearest = jax.lax.top_k(-distance, self.config.neighbours)[1]
            neighbours = neighbours[rows, nearest]
            offset = offset[rows, nearest]
            distance = distance[rows, nearest]
        edges = jnp.concatenate([offset, state.velocity[neighbours] - state.velocity[:, None]], -1)
        return Observation(
            jnp.concatenate([part.reshape(count, -1) for part in parts], -1),
            graph=Graph(jnp.ones(distance.shape, bool), jnp.exp(-distance), neighbours, edges),
        )

    def _to_nearest(self, key: Array, state: SpreadState, timestep: TimeStep) -> Array:
        """Each agent makes for the landmark nearest to where it would coast, whatever the others do."""
        offset, distance = _offsets(state.position + state.velocity * TICK / DRAG, state.landmarks)
        wanted = offset[jnp.arange(len(offset)), distance.argmin(-1)] * DRAG / (THRUST * TICK**2)
        if self.config.actions == "continuous":
            return jnp.clip(wanted, -1, 1)
        return _offsets(wanted, jnp.array(PUSHES))[1].argmin(-1)
