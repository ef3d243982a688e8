"""One copy of a Gymnasium env with a tuple of agents, behind PettingZoo's parallel interface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bridges.aliases import AgentID, ExternalEnv, Kwargs, Space, SpaceValue
from bridges.gymnasium_metadata import rules_of
from bridges.kwargs import unread_argument
from bridges.observations import MASK
from bridges.parallel import ParallelSimulator
from bridges.processes import InterfaceError
from bridges.teams import cooperative

ByAgent = dict[AgentID, SpaceValue]


def simulator(id: str, kwargs: Kwargs, **keys: Any) -> ParallelSimulator:
    """Its arguments are the keys of `env=gymnasium`."""
    env = TupleOfAgents(_load(id, kwargs))
    facts = env.rules.facts()
    if facts.teams is None and env.has_one_reward():
        facts = facts._replace(teams=cooperative(shared_reward=True))
    return ParallelSimulator(env, facts, **keys)


def _load(name: str, kwargs: Kwargs) -> ExternalEnv:
    module, _, registered = name.rpartition(":")
    try:
        if module:
            import_module(module)
        spec = gymnasium.spec(registered)
    except ModuleNotFoundError as error:
        raise InterfaceError(f"it needs the module {error.name}, which is not installed") from None
    except gymnasium.error.Error as error:
        hint = "" if module else " For an env of another package, give env.id=PACKAGE:ID."
        raise InterfaceError(f"{error}{hint}") from None

    def make(**given: Any) -> ExternalEnv:
        # `gymnasium.make` would keep an argument such as max_episode_steps from an env that has its own.
        own = {key: given.pop(key) for key in spec.kwargs.keys() & given.keys()}
        return gymnasium.make(replace(spec, kwargs=spec.kwargs | own), disable_env_checker=True, **given)

    env = make(**kwargs)
    if reason := unread_argument(make, kwargs, [gymnasium.make, import_module(type(env.unwrapped).__module__)]):
        raise InterfaceError(reason)
    return env


class TupleOfAgents:
    """Rewards and the two flags of a step may each be one for all agents, or one for each."""

    def __init__(self, env: ExternalEnv) -> None:
        self._env = env
        both = env.action_space, env.observation_space
        if not all(isinstance(space, spaces.Tuple | list) for space in both) or len({*map(len, both)}) > 1:
            raise InterfaceError(
                "it has a single agent. Its actions and its observations should both be a Tuple with a space for each "
                f"agent, and are {' and '.join(type(space).__name__ for space in both)}"
            )
        self.rules = rules_of(env)
        self.possible_agents = [f"agent_{place}" for place in range(len(env.action_space))]
        self.agents: list[str] = []
        self.action_space = dict(zip(self.possible_agents, env.action_space, strict=True)).__getitem__
        self.observation_space = dict(zip(self.possible_agents, env.observation_space, strict=True)).__getitem__
        self.render = env.render
        self.close = env.close
        self._last_moves: ByAgent = {}  # which stand in for those of agents that have left

    def reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        self.rules.before_reset()
        observations, info = self._env.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._each("observations", observations), self._infos(info)

    def step(self, moves: ByAgent) -> tuple[ByAgent, ...]:
        self._last_moves |= moves
        observations, rewards, *flags, info = self._env.step(tuple(self._last_moves.values()))
        if len(flags) != 2:
            raise InterfaceError("its step should return (observations, rewards, terminated, truncated, info)")
        terminated, truncated = (self._each_or_all("flags", flag) for flag in self.rules.ending(*flags))
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        rewards = self._each_or_all("rewards", rewards)
        return self._each("observations", observations), rewards, terminated, truncated, self._infos(info)

    def has_one_reward(self) -> bool:
        """Whether a step gives one number for the whole team."""
        observations, infos = self.reset(0)
        moves = [_some_action(self.action_space(agent), observations[agent], infos[agent]) for agent in self.agents]
        return np.ndim(self._env.step(tuple(moves))[1]) == 0

    def _infos(self, info: Mapping[str, SpaceValue]) -> ByAgent:
        masks = self.rules.masks(info)
        if masks is None:
            return {agent: {} for agent in self.possible_agents}
        return {agent: {MASK: mask} for agent, mask in self._each("action masks", masks).items()}

    def _each_or_all(self, name: str, values: SpaceValue) -> ByAgent:
        is_one = not isinstance(values, Sequence) and np.ndim(values) == 0
        return dict.fromkeys(self.possible_agents, values) if is_one else self._each(name, values)

    def _each(self, name: str, values: SpaceValue) -> ByAgent:
        if len(values) != len(self.possible_agents):
            raise InterfaceError(f"it gives {len(values)} {name}, and has {len(self.possible_agents)} agents")
        return dict(zip(self.possible_agents, values, strict=True))


def _some_action(space: Space, seen: SpaceValue, info: Mapping[str, SpaceValue]) -> SpaceValue:
    mask = (seen if isinstance(seen, Mapping) else {}).get(MASK, info.get(MASK))
    masked = mask is not None and isinstance(space, spaces.Discrete)
    return space.sample(np.asarray(mask, np.int8) if masked else None)
