"""One copy of an env with PettingZoo's parallel interface, with its agents in a fixed order and padded to one size."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bridges.aliases import AgentID, ExternalEnv, SpaceValue
from bridges.observations import MASK, Observations
from bridges.processes import InterfaceError
from bridges.simulator import UNSTATED_LIMIT, Description, StepArrays
from bridges.spaces import Actions
from bridges.teams import Pooling, Teams


class Facts(NamedTuple):
    """What is known of an env beyond that interface."""

    teams: Teams | None = None  # None for an env that we do not know
    limit: int | None = None  # steps of its longest episode
    limit_argument: str | None = None  # of its constructor, which sets that limit
    turn_based: bool = False  # a step is one move, by `env.aec_env.agent_selection`
    has_state: bool = False  # its `state()` may be asked
    draws: bool = False  # headless, with `render_mode="rgb_array"`
    feature_scale: tuple[float, ...] | None = None


class ParallelSimulator:
    """After `facts`, its arguments are the user's keys."""

    def __init__(
        self,
        env: ExternalEnv,
        facts: Facts,
        max_steps: int | None,
        teams: Sequence[int] | None,
        pooling: Pooling | None,
        adapter_version: int,
        image_size: int,
    ) -> None:
        self._env = env
        self._current = adapter_version > 1
        self._turn_based = facts.turn_based
        self._places = {agent: place for place, agent in enumerate(env.possible_agents)}
        if not isinstance(env.reset(seed=0), tuple):
            raise InterfaceError("its reset should return (observations, infos)")
        self._actions = Actions([env.action_space(agent) for agent in self._places], round_integers=self._current)
        spaces = {agent: env.observation_space(agent) for agent in self._places}
        self._observations = Observations(spaces, getattr(env, "state_space", None), adapter_version, image_size)
        image = self._observations.image
        features = max(self._observations.sizes.values())
        self._own_state = self._state_size() if facts.has_state else 0

        members, pooling = (facts.teams or Teams()).overridden(teams, pooling)
        self._shared_by = np.array(members or [0] * len(self._places)) if pooling == "mean" else None
        limit, about_limit = _limit(facts, max_steps)
        self.description = Description(
            agents=len(self._places),
            features=features,
            actions=self._actions.size,
            continuous=self._actions.continuous,
            state=self._own_state or self._stand_in_size(features),
            max_steps=limit,
            turn_based=self._turn_based,
            teams=facts.teams,
            about="; ".join(filter(None, (self._actions.about, about_limit, image and image.about))),
            image=image,
            feature_scale=facts.feature_scale,
            draws=facts.draws and adapter_version > 2,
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

    def picture(self) -> np.ndarray:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _state_size(self) -> int:
        raw: ExternalEnv = getattr(self._env, "unwrapped", self._env)
        if hasattr(raw, "state") and not callable(raw.state):  # hidden by an attribute of its own
            return 0
        try:
            return self._observations.state(self._env.state()).size
        except (AttributeError, NotImplementedError):
            return 0

    def _stand_in_size(self, features: int) -> int:
        """Learners make a state themselves of features alone or of grids alone, so that needs none from here."""
        image = self._observations.image
        if image is None or (image.grid and not features):
            return 0
        agents = len(self._places)
        return self._observations.side_by_side(np.zeros((agents, features)), np.zeros((agents, *image.shape))).size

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
            if self._observations.image:
                frame.image[place] = self._observations.image_of(agent, seen)
            if not self._actions.continuous:
                available = self._available(place, seen, infos.get(agent))
                frame.available[place, : self._actions.sizes[place]] = available
        if self._turn_based and playing:
            frame.waiting[:] = [agent != self._env.aec_env.agent_selection for agent in self._places]
            frame.available[frame.waiting > 0] = np.arange(frame.available.shape[1]) == 0  # a move that is ignored

    def _read_state(self, frame: StepArrays) -> None:
        if self._own_state:
            frame.state[:] = self._observations.state(self._env.state())
        elif self.description.state:
            frame.state[:] = self._observations.side_by_side(frame.features, frame.image)

    def _available(self, place: int, seen: SpaceValue, info: Mapping[str, SpaceValue] | None) -> np.ndarray | int:
        mask = seen.get(MASK) if isinstance(seen, Mapping) else None
        if mask is None:
            mask = (info or {}).get(MASK)
        return 1 if mask is None else self._actions.available(place, mask)


def _limit(facts: Facts, max_steps: int | None) -> tuple[int, str]:
    """The steps after which an episode is truncated, and a note if nobody chose that number."""
    if facts.teams and facts.limit_argument and facts.limit and (max_steps or 0) > facts.limit:
        remedy = f"env.kwargs={{{facts.limit_argument}:{max_steps}}}"
        raise InterfaceError(f"env.max_steps can only shorten its {facts.limit} steps; try {remedy}")
    note = "" if facts.teams or facts.limit or max_steps else f"episodes are cut at env.max_steps={UNSTATED_LIMIT}"
    return int(max_steps or facts.limit or UNSTATED_LIMIT), note
