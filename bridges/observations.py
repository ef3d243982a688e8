"""Observations and states in gymnasium's spaces, as flat features and an image. Workers import it."""

from collections.abc import Hashable, Iterator, Mapping
from functools import reduce
from operator import getitem

import numpy as np
from gymnasium import spaces

from bridges import images
from bridges.aliases import AgentID, Space, SpaceValue
from bridges.processes import InterfaceError

MASK = "action_mask"
STATE_SIDE = 32  # pixels of a picture in the global state, which networks read flat
Place = tuple[Hashable, ...]
"""The keys that lead to a part of a nested space."""


class Observations:
    """The largest picture or grid that all agents have is their `image`. Any other picture is scaled to 0 to 1.

    Before `adapter_version` 3 there is no image, and no picture is shrunk. Under 1, any bytes on two axes or more
    are a picture, and an array may have any shape.
    """

    def __init__(
        self, agent_spaces: Mapping[AgentID, Space], state_space: Space, adapter_version: int, image_size: int
    ) -> None:
        self._spaces = {agent: _without_mask(space) for agent, space in agent_spaces.items()}
        self._first_version = adapter_version == 1
        self._shrinks = adapter_version > 2
        self._image_place: Place | None
        self._image_place, box = _shared_image(list(self._spaces.values())) if self._shrinks else (None, None)
        self.image = None if box is None else images.ImageLayout.of(box, image_size)
        in_image = 0 if box is None else spaces.flatdim(box)
        self.sizes = {agent: spaces.flatdim(space) - in_image for agent, space in self._spaces.items()}
        like_the_state = [state_space] if state_space is not None else list(self._spaces.values())
        self._state_has_pictures = self._first_version or any(
            images.is_picture(box) for space in like_the_state for _, box in _boxes(space)
        )

    def features(self, agent: AgentID, seen: SpaceValue) -> np.ndarray:
        features = self._flat(agent, self._spaces[agent], self._unmasked(agent, seen), ())
        if len(features) != self.sizes[agent]:
            raise InterfaceError(f"{agent} observes {len(features)} numbers, and its space has {self.sizes[agent]}")
        return features

    def image_of(self, agent: AgentID, seen: SpaceValue) -> np.ndarray:
        assert self.image and self._image_place is not None
        box: Space = reduce(getitem, self._image_place, self._spaces[agent])
        array = np.asarray(reduce(getitem, self._image_place, self._unmasked(agent, seen)), box.dtype)
        if array.squeeze().shape != np.empty(box.shape, bool).squeeze().shape:
            raise _wrong_shape(agent, array, box)
        return self.image.read(array.reshape(box.shape))

    def state(self, state: SpaceValue) -> np.ndarray:
        if state is None:
            return np.zeros(0)
        if isinstance(state, Mapping):
            return np.concatenate([self.state(state[key]) for key in sorted(state)])
        array = np.asarray(state)
        scaled = self._state_has_pictures and _is_bytes(array)
        if self._shrinks and (array.ndim == 3 or (scaled and array.ndim == 2)):
            array = images.shrunk(images.channels_last(array), STATE_SIDE)
        return array.ravel() / images.BRIGHTEST if scaled else array.ravel()

    def side_by_side(self, features: np.ndarray, image: np.ndarray) -> np.ndarray:
        """All agents' features and shrunk images, as the state of an env that has none."""
        assert self.image
        small = [images.shrunk(own, STATE_SIDE).ravel() / self.image.scale for own in image]
        return np.concatenate([features.ravel(), *small])

    def _unmasked(self, agent: AgentID, seen: SpaceValue) -> SpaceValue:
        """Where the space leaves the mask out."""
        apart = isinstance(seen, Mapping) and not isinstance(self._spaces[agent], spaces.Dict)
        return seen["observation"] if apart else seen

    def _flat(self, agent: AgentID, space: Space, value: SpaceValue, place: Place) -> SpaceValue:
        if place == self._image_place:
            return np.zeros(0)
        if isinstance(space, spaces.Dict):
            return np.concatenate([self._flat(agent, part, value[key], (*place, key)) for key, part in space.items()])
        if isinstance(space, spaces.Tuple) and not self._first_version:
            pairs = enumerate(zip(space.spaces, value, strict=True))
            return np.concatenate([self._flat(agent, part, own, (*place, at)) for at, (part, own) in pairs])
        if not isinstance(space, spaces.Box):
            return spaces.flatten(space, value)
        array = np.asarray(value, space.dtype)
        if array.shape != space.shape and not self._first_version and _axes_differ(array.shape, space.shape):
            raise _wrong_shape(agent, array, space)
        is_picture = _is_bytes(array) if self._first_version else images.is_picture(space)
        return array.ravel() / images.BRIGHTEST if is_picture else array.ravel()


def _wrong_shape(agent: AgentID, array: np.ndarray, box: Space) -> InterfaceError:
    return InterfaceError(f"{agent} observes an array of shape {array.shape}, and its space has {box.shape}")


def _without_mask(space: Space) -> Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict({key: part for key, part in space.items() if key != MASK})


def _axes_differ(*shapes: tuple[int, ...]) -> bool:
    """Axes of length 1 change no order, and nor does flattening."""
    one, other = ([size for size in shape if size > 1] for shape in shapes)
    return one != other and min(len(one), len(other)) > 1


def _is_bytes(array: np.ndarray) -> bool:
    return bool(array.dtype == np.uint8 and array.ndim > 1)


def _boxes(space: Space, place: Place = ()) -> Iterator[tuple[Place, Space]]:
    if isinstance(space, spaces.Box):
        yield place, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _boxes(part, (*place, key))


def _shared_image(agent_spaces: list[Space]) -> tuple[Place | None, Space]:
    """The largest that every agent has, in the same place and of the same kind."""
    kinds = [{(place, box.shape, box.dtype) for place, box in _boxes(space)} for space in agent_spaces]
    shared = [
        (place, box)
        for place, box in _boxes(agent_spaces[0])
        if images.is_image(box) and all((place, box.shape, box.dtype) in own for own in kinds)
    ]
    return max(shared, key=lambda found: spaces.flatdim(found[1]), default=(None, None))
