"""Agents with action spaces of different sizes, gymnasium's or JaxMARL's, as one padded array."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Actions:
    """Discrete actions are counted from 0, and continuous ones run from -1 to 1, whatever each agent's space says."""

    def __init__(self, spaces: Sequence[Any]) -> None:
        kinds = set(map(_kind, spaces))
        if kinds not in ({"Discrete"}, {"Box"}):
            raise ValueError(f"its actions should be all Discrete or all Box, and are {' and '.join(sorted(kinds))}")
        self.continuous, self._spaces = kinds == {"Box"}, spaces
        self.sizes = [int(np.prod(space.shape)) if self.continuous else int(space.n) for space in spaces]
        self.size = max(self.sizes)
        self.own = np.arange(self.size) < np.array(self.sizes)[:, None]  # [agents, size]
        self._ranges = [_middle_and_reach(space) for space in spaces] if self.continuous else []

    def for_agent(self, agent: int, action: Any) -> Any:
        """One row of the padded array, in that agent's own space. Takes numpy and JAX arrays."""
        space = self._spaces[agent]
        if not self.continuous:
            return action + getattr(space, "start", 0)
        middle, reach = self._ranges[agent]
        return middle + reach * action[: self.sizes[agent]].reshape(space.shape).clip(-1, 1)


def _kind(space: Any) -> str:
    names = [kind.__name__ for kind in type(space).__mro__]
    return next((name for name in names if name in ("Discrete", "Box")), names[0])


def _middle_and_reach(box: Any) -> tuple[np.ndarray, np.ndarray]:
    """An open end is taken to lie 2 beyond the other, or at ±1 if both are open."""
    low, high = (np.broadcast_to(np.asarray(bound, np.float32), box.shape) for bound in (box.low, box.high))
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
    high = np.where(np.isfinite(high), high, low + 2)
    return low / 2 + high / 2, high / 2 - low / 2
