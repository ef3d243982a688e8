"""Which traffic matrix each episode begins with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import State, TimeStep
from envs_native.routing.config import NetworkConfig
from envs_native.routing.traffic import ListedTraffic, Traffic, digest

RANDOM_CASES = 2**14
SEEDS = 30_000  # OMNeT++ multiplies a seed set by the number of its generators


class MatrixCases(ABC, Generic[State]):
    """The part of an env that keeps the training, validation and test parts of its `traffic` apart."""

    config: NetworkConfig
    traffic: Traffic

    def reset(self, key: Array) -> tuple[State, TimeStep]:
        split = self.traffic.split
        number = jax.random.randint(jax.random.fold_in(key, 1), (), 0, len(split.training) if split else 1)
        return self._begin(key, number * self.config.episode_matrices, number < 0)

    def cases(self, testing: bool) -> int | None:
        split = self.traffic.split
        return len(split.scored if testing else split.validation) if split else None

    def case_digests(self, testing: bool) -> set[str]:
        if not isinstance(self.traffic, ListedTraffic):
            return set()
        split = self.traffic.split
        length = self.config.episode_matrices
        starts = split.scored if testing else [*split.training, *split.validation]
        return {digest(matrix) for start in starts for matrix in self.traffic.matrices[start : start + length]}

    def reset_case(self, key: Array, number: Array, testing: Array) -> tuple[State, TimeStep]:
        def first_matrix(part: range) -> Array:
            return part.start + (number % len(part)) * part.step

        if split := self.traffic.split:
            first = jnp.where(testing, first_matrix(split.scored), first_matrix(split.validation))
        else:
            first = (number % RANDOM_CASES) * self.config.episode_matrices
        return self._begin(key, first, number < 0)

    def warnings(self, means: Mapping[str, float]) -> list[str]:
        if means["peak_utilisation"] > 100:
            return ["Links are offered over 100 times their capacity. Check the units of the traffic, and for loops."]
        if means["peak_utilisation"] < 1e-4:
            return ["No link is offered a ten-thousandth of its capacity. Check the units of the traffic."]
        return []

    @abstractmethod
    def _begin(self, key: Array, first: Array, idle: Array) -> tuple[State, TimeStep]:
        """An episode from the matrix numbered `first`."""

    def _simulator_seed(self, key: Array) -> Array:
        seed = jax.random.randint(jax.random.fold_in(key, 2), (), 0, SEEDS)
        return seed if self.config.simulator_seed is None else jnp.full_like(seed, self.config.simulator_seed)
