"""One copy of a PettingZoo env, with its agents in a fixed order and padded to one size."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from bridges.aliases import AgentID, Kwargs, SpaceValue
from bridges.observations import MASK, Observations
from bridges.pettingzoo_loading import load, takes_turns
from bridges.pettingzoo_metadata import needed_arguments, own_limit, own_teams, state_is_broken, unwrapped
from bridges.processes import InterfaceError
from bridges.simulator import UNSTATED_LIMIT, Description, StepArrays
from bridges.spaces import Actions
from bridges.teams import Pooling, Teams


class ParallelSimulator:
    """Its arguments are the keys of `env=pettingzoo`."""

    def __init__(
        self,
        id: str,
        kwargs: Kwargs,
        max_steps: int | None,
        teams: Sequence[int] | None,
        pooling: Pooling | None,
        adapter_version: int,
    ) -> None:
        self._current = current = adapter_version > 1
        kwargs = {**needed_arguments(id), **kwargs} if current else kwargs
        self._env = env = load(id, kwargs, check_kwargs=current)
        self._turn_based = current and takes_turns(env)
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        if not isinstance(env.reset(seed=0), tuple):
            raise InterfaceError("its reset should return (observations, infos)")
        self._actions = Actions([env.action_space(agent) for agent in self._places], round_integers=current)
        spaces = {agent: env.observation_space(agent) for agent in self._places}
        self._observations = Observations(spaces, getattr(env, "state_space", None), adapter_version)

        known = own_teams(env) if current else Teams()
        members, pooling = (known or Teams()).overridden(teams, pooling)
        self._shared_by = np.array(members or [0] * len(self._places)) if pooling == "mean" else None
        limit, about_limit = self._limit(max_steps, known is not None)
        self.description = Description(
            agents=len(self._places),
            features=max(self._observations.sizes.values()),
            actions=self._actions.size,
            continuous=self._actions.continuous,
            state=self._state_size(),
            max_steps=limit,
            turn_based=self._turn_based,
            teams=known,
            about="; ".join(filter(None, (self._actions.about, about_limit))),
        )

    def reset(self, seed: int, frame: StepArrays) -> None:
        observations, infos = self._env.reset(seed=seed)
        self._observe(observations, infos, self._env.agents, frame)
        frame.present[[self._places[agent] for agent in self._env.agents]] = 1
        self._read_state(frame)

    def step(self, action: np.ndarray, frame: StepArrays) -> bool:
        env = self._env
        places = self._places
        moves = {agent: self._actions.for_agent(places[agent], action[places[agent]]) for agent in env.agents}
        observations, rewards, terminations, truncations, infos = env.step(moves)
        self._check_keys(moves, rewards=rewards, terminations=terminations, truncations=truncations)
        ended = {agent for agent in places if terminations.get(agent) or truncations.get(agent)}
        playing = set(env.agents) - ended
        self._observe(observations, infos, playing, frame)
        self._reward(rewards, frame)
        # An agent whose time is up before the others' has no later step to bootstrap on, so it counts as terminated.
        staying = playing or {agent for agent in ended if not terminations.get(agent)}
        for agent, place in places.items():
            frame.present[place] = agent in staying
            if agent not in staying and (agent in moves or not playing):
                frame.terminated[place] = 1
        frame.truncated[0] = bool(staying) and not playing
        if staying:  # once all have terminated nothing needs the state, and an env may have none to give
            self._read_state(frame)
        return not playing

    def close(self) -> None:
        self._env.close()

    def _limit(self, max_steps: int | None, known: bool) -> tuple[int, str]:
        """The steps after which an episode is truncated, and a note if nobody chose that number."""
        if not self._current:
            stated = getattr(unwrapped(self._env), "max_cycles", None)
            return int(max_steps or stated or UNSTATED_LIMIT), ""
        own = own_limit(self._env, self._turn_based)
        if known and own and max_steps and max_steps > own and not self._turn_based:
            raise InterfaceError(
                f"env.max_steps can only shorten its {own} steps; try env.kwargs={{max_cycles:{max_steps}}}"
            )
        note = "" if known or own or max_steps else f"episodes are cut at env.max_steps={UNSTATED_LIMIT}"
        return max_steps or own or UNSTATED_LIMIT, note

    def _state_size(self) -> int:
        raw = unwrapped(self._env)
        hidden = hasattr(raw, "state") and not callable(raw.state)  # by an attribute of its own
        if hidden or state_is_broken(self._env):
            return 0
        try:
            return self._observations.state(self._env.state()).size
        except (AttributeError, NotImplementedError):
            return 0

    def _check_keys(self, moved: Collection[AgentID], **answers: Mapping[AgentID, SpaceValue]) -> None:
        """A dict may leave agents out, or have extra keys. If it does both, its keys are not the agents' names."""
        for name, answer in answers.items():
            unknown = answer.keys() - self._places.keys() - {"__all__"}
            if self._current and unknown and not all(agent in answer for agent in moved):
                raise InterfaceError(
                    f"its {name} have the keys {list(answer)!r:.80}, and its agents are {list(moved)!r:.80}"
                )

    def _reward(self, rewards: Mapping[AgentID, SpaceValue], frame: StepArrays) -> None:
        for agent, place in self._places.items():
            reward = rewards.get(agent, 0.0)
            if reward is None or np.size(reward) != 1:
                raise InterfaceError(f"the reward of {agent} should be one number, and is {reward!r:.80}")
            frame.reward[place : place + 1] = reward
        if self._shared_by is not None and len(rewards) < len(self._places):  # so that a team's mean is its reward
            rewarded = np.array([agent in rewards for agent in self._places])
            for team in set(self._shared_by[rewarded]):
                members = self._shared_by == team
                frame.reward[members & ~rewarded] = frame.reward[members & rewarded].mean()

    def _observe(
        self,
        observations: Mapping[AgentID, SpaceValue],
        infos: Mapping[AgentID, SpaceValue],
        playing: Collection[AgentID],
        frame: StepArrays,
    ) -> None:
        for agent, place in self._places.items():
            if (seen := observations.get(agent)) is None:
                if self._current and agent in playing:
                    raise InterfaceError(f"{agent} is still playing, and has no observation")
                continue
            features = self._observations.features(agent, seen)
            frame.features[place, : len(features)] = features
            if not self._actions.continuous:
                available = self._available(place, seen, infos.get(agent))
                frame.available[place, : self._actions.sizes[place]] = available
        if self._turn_based and playing:
            frame.waiting[:] = [agent != self._env.aec_env.agent_selection for agent in self._places]
            frame.available[frame.waiting > 0] = np.arange(frame.available.shape[1]) == 0  # a move that is ignored

    def _read_state(self, frame: StepArrays) -> None:
        if self.description.state:
            frame.state[:] = self._observations.state(self._env.state())

    def _available(self, place: int, seen: SpaceValue, info: Mapping[str, SpaceValue] | None) -> np.ndarray | int:
        mask = seen.get(MASK) if isinstance(seen, Mapping) else None
        if mask is None:
            mask = (info or {}).get(MASK)
        return 1 if mask is None else self._actions.available(place, mask)
