"""Agents with action spaces of different sizes, gymnasium's or JaxMARL's, as one padded array."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from bridges.aliases import HostArray, Space, SpaceValue
from bridges.processes import InterfaceError

MAX_COMBINATIONS = 10_000
PRODUCTS = ("MultiDiscrete", "MultiBinary")  # each combination of their choices is one discrete action


class Actions:
    """Discrete actions are counted from 0, and continuous ones run from -1 to 1, whatever each agent's space says."""

    def __init__(self, spaces: Sequence[Space], round_integers: bool = True) -> None:
        self._spaces = spaces
        self._kinds = [_kind(space) for space in spaces]
        self.continuous = set(self._kinds) == {"Box"}
        if not (self.continuous or set(self._kinds) <= {"Discrete", *PRODUCTS}):
            raise InterfaceError(
                "its actions should be all Box, or all Discrete, MultiDiscrete or MultiBinary, "
                f"and are {' and '.join(sorted(set(self._kinds)))}"
            )
        self._choices = [] if self.continuous else [_choices(space) for space in spaces]
        self.sizes = [math.prod(shape) for shape in self._choices or (space.shape for space in spaces)]
        self.size = max(self.sizes)
        if self.size > MAX_COMBINATIONS and set(self._kinds) & set(PRODUCTS):
            raise InterfaceError(f"its actions have {self.size:,} combinations, and the limit is {MAX_COMBINATIONS:,}")
        self.own = np.arange(self.size) < np.array(self.sizes)[:, None]  # [agents, size]
        self._bounds = [_bounds(space) for space in spaces] if self.continuous else []
        self._ranges = [(low / 2 + high / 2, high / 2 - low / 2) for low, high in self._bounds]
        self._integer = [round_integers and np.issubdtype(space.dtype, np.integer) for space in spaces]

    @property
    def about(self) -> str:
        """The ranges that stand in for missing bounds."""
        ranges = set()
        for space, (low, high) in zip(self._spaces, self._bounds, strict=False):
            unbounded = np.broadcast_to(~(np.isfinite(space.low) & np.isfinite(space.high)), space.shape)
            ranges |= {f"{start:g} to {end:g}" for start, end in zip(low[unbounded], high[unbounded], strict=True)}
        return f"unbounded actions run from {' and from '.join(sorted(ranges))}" if ranges else ""

    def for_agent(self, agent: int, action: HostArray) -> SpaceValue:
        """One row of the padded array, in that agent's own space. Takes numpy arrays, and JAX's but for products."""
        space = self._spaces[agent]
        if self._kinds[agent] == "Discrete":
            return action + getattr(space, "start", 0)
        if not self.continuous:
            choices = np.reshape(np.unravel_index(action, self._choices[agent]), space.shape)
            return (choices + getattr(space, "start", 0)).astype(space.dtype)
        middle, reach = self._ranges[agent]
        action = action[: self.sizes[agent]].reshape(space.shape).clip(-1, 1)
        if not self._integer[agent]:
            return middle + reach * action
        stretched = middle + (reach + 0.5) * action  # so that the two ends get as much of -1 to 1 as any other value
        return stretched.round().clip(*self._bounds[agent]).astype(space.dtype)

    def available(self, agent: int, mask: SpaceValue) -> np.ndarray:
        """An env's `mask` over that agent's actions. For a product it may have a part for each of the choices."""
        choices = self._choices[agent]
        size = self.sizes[agent]
        in_parts = len(choices) > 1 and isinstance(mask, tuple | list)
        flat = np.concatenate([np.ravel(part) for part in mask]) if in_parts else np.ravel(mask)
        if len(choices) > 1 and len(flat) == sum(choices):
            return reduce(np.multiply.outer, np.split(flat, np.cumsum(choices)[:-1])).ravel()
        if len(flat) != size:
            raise InterfaceError(f"the action_mask of agent {agent} has {len(flat)} entries, and it has {size} actions")
        return flat


def _kind(space: Space) -> str:
    names = [kind.__name__ for kind in type(space).__mro__]
    return next((name for name in names if name in ("Discrete", "Box", *PRODUCTS)), names[0])


def _choices(space: Space) -> list[int]:
    """How many values each part of a discrete action has."""
    match _kind(space):
        case "MultiDiscrete":
            return space.nvec.ravel().tolist()
        case "MultiBinary":
            return [2] * math.prod(space.shape)
    return [int(space.n)]


def _bounds(box: Space) -> tuple[np.ndarray, np.ndarray]:
    """An open end is taken to lie 2 beyond the other, or at ±1 if both are open."""
    low, high = (np.broadcast_to(np.asarray(bound, np.float32), box.shape) for bound in (box.low, box.high))
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
    return low, np.where(np.isfinite(high), high, low + 2)
