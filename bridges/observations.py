"""Observations and states in gymnasium's spaces, as flat arrays. Workers import it."""

from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium import spaces

from bridges.aliases import AgentID, Space, SpaceValue
from bridges.processes import InterfaceError

MASK = "action_mask"


class Observations:
    """Images, which are bytes up to 255 on two axes or more, are scaled to 0 to 1.

    Under `adapter_version` 1, any bytes on two axes or more are an image, and an array may have any shape.
    """

    def __init__(self, agent_spaces: Mapping[AgentID, Space], state_space: Space, adapter_version: int) -> None:
        self._spaces = {agent: _without_mask(space) for agent, space in agent_spaces.items()}
        self._first_version = adapter_version == 1
        self.sizes = {agent: spaces.flatdim(space) for agent, space in self._spaces.items()}
        like_the_state = [state_space] if state_space is not None else list(self._spaces.values())
        self._state_has_images = self._first_version or _has_image(like_the_state)

    def features(self, agent: AgentID, seen: SpaceValue) -> np.ndarray:
        space = self._spaces[agent]
        if isinstance(seen, Mapping) and not isinstance(space, spaces.Dict):  # the space leaves the mask out
            seen = seen["observation"]
        features = self._flat(agent, space, seen)
        if len(features) != self.sizes[agent]:
            raise InterfaceError(f"{agent} observes {len(features)} numbers, and its space has {self.sizes[agent]}")
        return features

    def state(self, state: SpaceValue) -> np.ndarray:
        if state is None:
            return np.zeros(0)
        if isinstance(state, Mapping):
            return np.concatenate([self.state(state[key]) for key in sorted(state)])
        array = np.asarray(state)
        return array.ravel() / 255 if self._state_has_images and _is_bytes(array) else array.ravel()

    def _flat(self, agent: AgentID, space: Space, value: SpaceValue) -> SpaceValue:
        if isinstance(space, spaces.Dict):
            return np.concatenate([self._flat(agent, part, value[key]) for key, part in space.items()])
        if isinstance(space, spaces.Tuple) and not self._first_version:
            return np.concatenate([self._flat(agent, *pair) for pair in zip(space.spaces, value, strict=True)])
        if not isinstance(space, spaces.Box):
            return spaces.flatten(space, value)
        array = np.asarray(value, space.dtype)
        if array.shape != space.shape and not self._first_version and _axes_differ(array.shape, space.shape):
            raise InterfaceError(f"{agent} observes an array of shape {array.shape}, and its space has {space.shape}")
        is_image = _is_bytes(array) if self._first_version else _has_image([space])
        return array.ravel() / 255 if is_image else array.ravel()


def _without_mask(space: Space) -> Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict({key: part for key, part in space.items() if key != MASK})


def _axes_differ(*shapes: tuple[int, ...]) -> bool:
    """Axes of length 1 change no order, and nor does flattening."""
    one, other = ([size for size in shape if size > 1] for shape in shapes)
    return one != other and min(len(one), len(other)) > 1


def _is_bytes(array: np.ndarray | spaces.Box) -> bool:
    return bool(array.dtype == np.uint8 and len(array.shape) > 1)


def _has_image(candidates: Sequence[Space]) -> bool:
    for space in candidates:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            if _has_image(list(space.values() if isinstance(space, spaces.Dict) else space)):
                return True
        elif isinstance(space, spaces.Box) and _is_bytes(space) and space.high.max() == 255:
            return True
    return False
