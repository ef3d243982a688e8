"""The networks of a learner that takes turns, and its search, in plain numpy. Submissions carry this file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from envs_native.api import AnyArray
from envs_native.capabilities import Model
from jaxmarl_lab.algos.selfplay.search import search


class Network:
    model: Model  # which the env's `Entrant` sets

    def __init__(self, weights: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> None:
        self._weights = weights
        self._settings = settings

    def __call__(self, features: AnyArray, image: None, team: int, acting: bool) -> Any:
        settings = self._settings
        size = settings["size"]
        if not acting:
            return np.zeros(size) if size else 0
        head = self._apply("policy", features / np.array(settings["scale"]))
        if settings["simulations"]:
            return self._in_range(self._search(features, head))
        if not size:
            return int(np.argmax(head + settings["sampled"] * np.random.gumbel(size=head.shape)))
        return self._in_range(head + settings["sampled"] * settings["deviation"] * np.random.normal(size=size))

    def _search(self, features: AnyArray, head: AnyArray) -> AnyArray:
        settings = self._settings

        def evaluate(actions: AnyArray, noise: AnyArray) -> AnyArray:
            afterstates, reward = self.model(features, self._in_range(actions), noise)
            return reward + self._apply("afterstate", afterstates)[:, 0]

        draws: Any = np.random
        sizes = settings["size"], self.model.noise_size, settings["simulations"]
        return search(evaluate, head, None, *sizes, draws).action

    def _apply(self, name: str, state: AnyArray) -> AnyArray:
        for layer in range(self._settings["layers"]):
            kernel, bias = (self._weights[f"{name}/{layer}/{part}"] for part in ("kernel", "bias"))
            state = (np.maximum(state, 0) if layer else state) @ kernel + bias
        return state

    def _in_range(self, action: AnyArray) -> AnyArray:
        if not self._settings["size"]:
            return action
        low, high = self._settings["box"]
        return low + (np.clip(action, -1, 1) + 1) / 2 * (high - low)
