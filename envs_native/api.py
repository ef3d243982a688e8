"""The Env interface. Everything here describes one copy of an environment; `jax.vmap` adds the rest."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.settings import InputError

State = TypeVar("State")
PyTree: TypeAlias = Any
"""Any nest of tuples, lists and dicts with arrays for leaves."""
EnvState: TypeAlias = Any
"""The state of an env whose class is not known: a pytree that only that env reads."""
AnyArray: TypeAlias = Any
"""A numpy or a JAX array, in code that serves both."""


class Graph(NamedTuple):
    """The communication graph: K slots per agent, none of them a link to itself.

    With `neighbours=None` the graph is dense: K is the number of agents, and slot j is agent j.
    """

    mask: Array  # [agents, K] the slot holds a link
    weight: Array  # [agents, K] strength of the link, 0 to 1
    neighbours: Array | None = None  # [agents, K] the agent in each slot; an empty slot holds the agent itself
    edges: Array | None = None  # [agents, K, E] features of the link, as seen from the agent


class Observation(NamedTuple):
    features: Array  # [agents, ...]
    action_mask: Array | None = None  # [agents, actions] which discrete actions are available
    state: Array | None = None  # [...] the global state, for centralised training
    graph: Graph | None = None
    image: Array | None = None  # [agents, height, width, channels] beside the features


class TimeStep(NamedTuple):
    obs: Observation
    reward: Array  # [agents] for the step that led here; zero at reset
    present: Array  # [agents] in the world now
    acting: Array  # [agents] its next action matters: not a cruising aircraft, not the waiting team
    terminated: Array  # [agents] no future value; stays set for the rest of the episode
    truncated: Array  # [] out of time, so keep bootstrapping
    shaping: Array | None = None  # [agents] a shaped reward that is annealed in training, and is in no metric

    @property
    def done(self) -> Array:
        """The episode is over: every agent has terminated, or time is up."""
        return self.terminated.all(-1) | self.truncated


def team_step(
    obs: Observation, reward: Array | float = 0.0, terminated: Array | bool = False, truncated: Array | bool = False
) -> TimeStep:
    """The TimeStep of an env whose agents all act on every step, and end together. `reward` may be one number."""
    everybody = jnp.ones(len(obs.features), bool)
    reward = jnp.broadcast_to(reward, everybody.shape).astype(float)
    ended = everybody & terminated
    return TimeStep(obs, reward, ~ended, ~ended, ended, jnp.asarray(truncated, bool))


@dataclass(frozen=True)
class Discrete:
    """Each agent picks an integer from 0 to n - 1."""

    n: int


@dataclass(frozen=True)
class Box:
    """Each agent picks `size` numbers from `low` to `high`."""

    size: int
    low: float = -1.0
    high: float = 1.0


@dataclass(frozen=True)
class Entities:
    """A run of flat features that describes `count` things of one kind, with `size` numbers each.

    The first number of each is zero if, and only if, the thing is unseen or gone.
    """

    start: int
    count: int
    size: int
    first_action: int | None = None  # where the actions from this one on are aimed at them, one at each

    @property
    def stop(self) -> int:
        return self.start + self.count * self.size


@dataclass(frozen=True)
class EnvSpec:
    """The static facts of an environment."""

    num_agents: int
    features: tuple[int, ...]
    """Shape of one agent's features."""
    action: Discrete | Box
    max_steps: int
    """No episode is longer."""
    min_steps: int = 1
    """Few episodes are shorter. A hint for speed: rollouts prepare a start per this many steps, and more if needed."""
    feature_scale: tuple[float, ...] | None = None
    """Typical size of each entry on the features' last axis, for networks to divide by. None is about one."""
    state_scale: tuple[float, ...] | None = None
    """Typical size of each entry of the global state."""
    entities: tuple[Entities, ...] = ()
    """The lists of like things in an agent's features, which a network may read with one set of weights for each."""
    state_entities: tuple[Entities, ...] = ()
    """Likewise in the global state."""
    teams: tuple[int, ...] | None = None
    """Each agent's team, counted from 0. None is one team."""
    pooling: Literal["sum", "mean"] = "sum"
    """How agents' rewards pool into their team's: "mean" where each receives the team's whole reward."""
    score: str = "return"
    """The metric that picks the best checkpoint."""
    lower_is_better: tuple[str, ...] = ()
    """The metrics for which lower is better, which may include the score."""
    headline: tuple[str, ...] = ("return",)
    """The metrics that are plotted and shown in the progress line, most important first."""
    simulator: str = "native"
    anonymous: bool = False
    """Networks get no agent index, because the game hides it or the number of agents may change."""
    image: tuple[int, int, int] | None = None
    """Shape of one agent's image, if it is shown one."""
    image_scale: float | tuple[float, ...] = 1.0
    """Typical size of the image's entries, or of those of each channel."""
    about: str = ""
    """What was read from a user's files, in a few words. It is shown with every result."""
    rounds: int | None = None
    """Steps per instance, where an episode is a series of instances. Each is rewarded; the last is evaluated."""
    expert: bool = False
    """The env has an expert to imitate: see `capabilities.HasExpert`."""
    tests_on_training_data: bool = False
    """Some of the test cases also serve for training or for choosing the best weights. Results say so."""
    grid: bool = False
    """The image is a small grid of symbols, and no picture: convolutions keep each of its cells."""
    differentiable: bool = False
    """It has a model whose reward has a gradient in the actions: see `capabilities.Differentiable`."""
    modelled: bool = False
    """Two agents take turns, and it has a model of a move to search with: see `capabilities.HasModel`."""
    taught: bool = False
    """Two agents take turns, and it has a teacher who advises on any state: see `capabilities.HasTeacher`."""

    def __post_init__(self) -> None:
        broken = []
        for name in ("num_agents", "max_steps", "min_steps"):
            count = getattr(self, name)
            if not isinstance(count, int | np.integer) or count <= 0:
                broken.append(f"{name} should be a whole number above 0")
        if np.size(self.image_scale) not in (1, *(self.image or ())[-1:]):
            broken.append("image_scale should be one number, or have an entry for each of the image's channels")
        for name in ("feature_scale", "state_scale", "image_scale"):
            if not np.all(np.greater(getattr(self, name) or 1.0, 0)):
                broken.append(f"{name} should hold numbers above 0")
        if not isinstance(self.features, tuple) or not all(isinstance(n, int | np.integer) for n in self.features):
            broken.append("features should be a shape, such as (4,)")
        elif np.size(self.feature_scale or 1.0) not in (1, *self.features[-1:]):
            broken.append("feature_scale should have an entry for each on the features' last axis")
        if not isinstance(self.action, Discrete | Box):
            broken.append("action should be an envs_native.Discrete or Box")
        edges = [0, *(edge for group in self.entities for edge in (group.start, group.stop))]
        if self.entities and (edges != sorted(edges) or edges[-1] > np.prod(self.features)):
            broken.append("entities should lie within the features, in their order and without overlapping")
        aimed = [group.first_action + group.count for group in self.entities if group.first_action is not None]
        if max(aimed, default=0) > getattr(self.action, "n", 0):
            broken.append("the actions that are aimed at entities should be among its discrete actions")
        if self.pooling not in ("sum", "mean"):
            broken.append('pooling should be "sum" or "mean"')
        if broken:
            raise InputError(f"In the EnvSpec, {'; '.join(broken)}.")

    @property
    def num_teams(self) -> int:
        return len(set(self.teams or (0,)))

    def team_reward(self, reward: Array, team: int = 0) -> Array:
        """Pool `reward` [..., agents] over one team."""
        teams = self.teams or (0,) * self.num_agents
        members = [agent for agent in range(self.num_agents) if teams[agent] == team]
        own = reward if len(members) == self.num_agents else reward[..., members]
        return own.sum(-1) if self.pooling == "sum" else own.mean(-1)


class Env(Protocol[State]):
    """A pure environment. `step` never resets, and must stay finite when called after the episode's end."""

    spec: EnvSpec

    def reset(self, key: Array) -> tuple[State, TimeStep]: ...

    def step(self, key: Array, state: State, action: Array) -> tuple[State, TimeStep]: ...

    def metrics(self, state: State) -> dict[str, Array]:
        """Scalars of the episode so far. NaN says that one is undefined for this episode."""


def random_action(key: Array, spec: EnvSpec, obs: Observation) -> Array:
    """A uniform action for each agent, among those available."""
    if isinstance(spec.action, Box):
        shape = (spec.num_agents, spec.action.size)
        return jax.random.uniform(key, shape, minval=spec.action.low, maxval=spec.action.high)
    quantile = jax.random.uniform(key, (spec.num_agents,))
    return pick_action(quantile, spec.action.n, obs.action_mask)


def pick_action(quantile: Array, count: int, available: Array | None) -> Array:
    """The action that lies `quantile` [...] (0 to 1) of the way through those `available` [..., count]."""
    if available is None:
        return jnp.minimum(quantile * count, count - 1).astype(jnp.int32)
    rank = jnp.minimum(quantile * available.sum(-1), available.sum(-1) - 1)
    return jnp.argmax(jnp.cumsum(available, -1) > rank[..., None], -1).astype(jnp.int32)
