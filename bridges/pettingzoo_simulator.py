"""One copy of a PettingZoo parallel env, with its agents in a fixed order and padded to one size."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium import spaces

from bridges.simulator import Description, Frame
from bridges.spaces import Actions

MASK, UNSTATED_LIMIT = "action_mask", 1000


class ParallelSimulator:
    def __init__(
        self, name: str, kwargs: Mapping[str, Any], max_steps: int | None, shared_by: Sequence[int] | None
    ) -> None:
        """`shared_by` gives the teams, if each agent is handed its team's whole reward; empty for one team."""
        module, _, function = name.partition(":")
        self._env = env = getattr(import_module(module), function or "parallel_env")(**kwargs)
        if hasattr(env, "agent_iter"):
            raise TypeError("this env has the turn-based API; convert it with pettingzoo.utils.aec_to_parallel")
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        self._actions = Actions([env.action_space(agent) for agent in self._places])
        self._spaces = [_without_mask(env.observation_space(agent)) for agent in self._places]
        self._teams = None if shared_by is None else np.array(shared_by or [0] * len(self._places))
        if not isinstance(env.reset(seed=0), tuple):
            raise TypeError("its reset should return (observations, infos)")
        try:
            state = _flat_state(env.state()).size
        except (AttributeError, NotImplementedError):
            state = 0
        limit = max_steps or getattr(getattr(env, "unwrapped", env), "max_cycles", None) or UNSTATED_LIMIT
        self._sizes = [spaces.flatdim(space) for space in self._spaces]
        features, actions = max(self._sizes), self._actions
        self.description = Description(len(self._places), features, actions.size, actions.continuous, state, int(limit))

    def reset(self, seed: int, frame: Frame) -> None:
        observations, infos = self._env.reset(seed=seed)
        self._observe(observations, infos, frame)
        frame.present[[self._places[agent] for agent in self._env.agents]] = 1

    def step(self, action: np.ndarray, frame: Frame) -> bool:
        env, places = self._env, self._places
        moves = {agent: self._actions.for_agent(places[agent], action[places[agent]]) for agent in env.agents}
        observations, rewards, terminations, truncations, infos = env.step(moves)
        self._observe(observations, infos, frame)
        frame.reward[:] = [rewards.get(agent, 0.0) for agent in places]
        if self._teams is not None and len(rewards) < len(places):  # so that the team's mean is still its reward
            paid = np.array([agent in rewards for agent in places])
            for team in set(self._teams[paid]):
                frame.reward[(self._teams == team) & ~paid] = frame.reward[(self._teams == team) & paid].mean()
        ended = {agent for agent in places if terminations.get(agent) or truncations.get(agent)}
        playing = set(env.agents) - ended
        # An agent whose time is up before the others' has no later step to bootstrap on, so it counts as terminated.
        staying = playing or {agent for agent in ended if not terminations.get(agent)}
        for agent, place in places.items():
            frame.present[place] = agent in staying
            if agent not in staying and (agent in moves or not playing):
                frame.terminated[place] = 1
        frame.truncated[0] = bool(staying) and not playing
        return not playing

    def close(self) -> None:
        self._env.close()

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], frame: Frame) -> None:
        for agent, place in self._places.items():
            if (seen := observations.get(agent)) is None:
                continue
            mask = seen.get(MASK) if isinstance(seen, Mapping) else None
            if mask is None:
                mask = (infos.get(agent) or {}).get(MASK)
            features = _flat(self._spaces[place], seen)
            if len(features) != self._sizes[place]:
                raise ValueError(f"{agent} observes {len(features)} numbers, and its space has {self._sizes[place]}")
            frame.features[place, : len(features)] = features
            if not self._actions.continuous:
                frame.available[place, : self._actions.sizes[place]] = 1 if mask is None else mask
        if self.description.state:
            frame.state[:] = _flat_state(self._env.state())


def _without_mask(space: Any) -> Any:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict({key: part for key, part in space.items() if key != MASK})


def _flat(space: Any, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flat(part, value[key]) for key, part in space.items()])
    return (
        _flat_array(np.asarray(value, space.dtype)) if isinstance(space, spaces.Box) else spaces.flatten(space, value)
    )


def _flat_state(state: Any) -> np.ndarray:
    if isinstance(state, Mapping):
        return np.concatenate([_flat_state(state[key]) for key in sorted(state)])
    return np.zeros(0) if state is None else _flat_array(np.asarray(state))


def _flat_array(array: np.ndarray) -> np.ndarray:
    """Pictures, which are bytes on two axes or more, are scaled to 0 to 1."""
    return array.ravel() / 255 if array.dtype == np.uint8 and array.ndim > 1 else array.ravel()
