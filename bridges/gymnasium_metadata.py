"""Teams, limits, endings and masks of Gymnasium envs, which lbforaging and rware state wrongly or not at all."""

from collections.abc import Mapping

import numpy as np

from bridges.aliases import ExternalEnv, SpaceValue
from bridges.observations import MASK
from bridges.parallel import Facts
from bridges.teams import cooperative


class Rules:
    """What Gymnasium's interface says of any env."""

    def __init__(self, env: ExternalEnv) -> None:
        self._env = env
        self._raw = env.unwrapped

    def facts(self) -> Facts:
        return Facts(
            limit=self._env.spec.max_episode_steps,
            limit_argument="max_episode_steps",
            draws="rgb_array" in self._env.metadata.get("render_modes", ()),
        )

    def before_reset(self) -> None:
        """Make the next episode depend on its seed alone."""

    def ending(self, terminated: SpaceValue, truncated: SpaceValue) -> tuple[SpaceValue, SpaceValue]:
        return terminated, truncated

    def masks(self, info: Mapping[str, SpaceValue]) -> SpaceValue:
        """One for each agent, or None."""
        return info.get(MASK)


class Foraging(Rules):
    """Each agent gets its share of a food. It draws only in a window."""

    def facts(self) -> Facts:
        highest = self._env.observation_space[0].high
        return Facts(
            teams=cooperative(shared_reward=False),
            limit=self._raw._max_episode_steps,
            limit_argument="max_episode_steps",
            feature_scale=tuple(np.maximum(highest / 3, 1).tolist()) if highest.ndim == 1 else None,
        )

    def before_reset(self) -> None:
        """New agents would avoid the cells on which the last episode ended."""
        for player in self._raw.players:
            player.position = None

    def ending(self, terminated: SpaceValue, truncated: SpaceValue) -> tuple[SpaceValue, SpaceValue]:
        food_left = self._raw.field.any()
        return not food_left, food_left and (terminated or truncated)

    def masks(self, info: Mapping[str, SpaceValue]) -> SpaceValue:
        valid = ({action.value for action in self._raw._valid_actions[player]} for player in self._raw.players)
        return [[action in own for action in range(self._env.action_space[0].n)] for own in valid]


class Warehouse(Rules):
    """It only ever ends for lack of time, and draws only in a window."""

    def facts(self) -> Facts:
        raw = self._raw
        scale = None
        if raw.fast_obs and not raw.normalised_coordinates:  # a flat observation, which begins with x and y
            height, width = raw.grid_size
            scale = (width / 3, height / 3, *[1.0] * (self._env.observation_space[0].shape[0] - 2))
        teams = cooperative(shared_reward=raw.reward_type.name == "GLOBAL")
        return Facts(teams=teams, limit=raw.max_steps, limit_argument="max_steps", feature_scale=scale)

    def ending(self, terminated: SpaceValue, truncated: SpaceValue) -> tuple[SpaceValue, SpaceValue]:
        return False, terminated or truncated


def rules_of(env: ExternalEnv) -> Rules:
    """An env is recognised by the package of its unwrapped class."""
    package = type(env.unwrapped).__module__.partition(".")[0]
    return {"lbforaging": Foraging, "rware": Warehouse}.get(package, Rules)(env)
