"""The agents' network for one agent, in plain numpy. Submissions carry this file."""

from collections.abc import Mapping
from typing import Any

import numpy as np


class Network:
    """For one game. Call it on every step of the env, also while the agent does not act."""

    def __init__(self, weights: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> None:
        self._weights = weights
        self._settings = settings
        self._hidden = np.zeros(weights["waiting"].size)
        self._previous = np.zeros(settings["outputs"])

    def __call__(self, features: np.ndarray, image: np.ndarray | None, team: int, acting: bool) -> Any:
        weights = self._weights
        settings = self._settings
        features = np.append(features, team)
        if "mean" in weights:
            limit = settings["feature_limit"]
            features = np.clip((features - weights["mean"]) / weights["deviation"], -limit, limit)
        inputs = np.concatenate(
            [features, self._previous if settings["last_action"] else [], [1] * settings["agent_index"]]
        )
        state = self._linear("encoder/", inputs) + (not acting) * weights["waiting"][0]
        if image is not None:
            state += self._linear("sight/", self._convolve(image / settings["image_scale"]))
        state = np.maximum(state, 0)
        state = np.maximum(self._linear("joiner/", state), 0) if "joiner/bias" in weights else self._remember(state)
        for layer in range(settings["head_layers"]):
            state = np.maximum(self._linear(f"head/Linear_{layer}/", state), 0)
        return self._choose(self._linear(f"head/Linear_{settings['head_layers']}/zero_", state), acting)

    def _linear(self, prefix: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self._weights[prefix + "kernel"] + self._weights[prefix + "bias"]

    def _convolve(self, image: np.ndarray) -> np.ndarray:
        for layer in range(self._settings["convolutions"]):
            side = 2 if layer else 3
            image = np.pad(image, [(0, -image.shape[0] % side), (0, -image.shape[1] % side), (0, 0)])
            rows = image.shape[0] // side
            columns = image.shape[1] // side
            patches = image.reshape(rows, side, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
            image = np.maximum(self._linear(f"Convolutions_0/Linear_{layer}/", patches), 0)
        return image.reshape(-1)

    def _remember(self, inputs: np.ndarray) -> np.ndarray:
        given = self._linear("memory/input_", inputs).reshape(3, -1)
        held = self._linear("memory/state_", self._hidden).reshape(3, -1)
        reset, keep = (1 + np.tanh((given[:2] + held[:2]) / 2)) / 2
        candidate = np.tanh(given[2] + reset * held[2])
        self._hidden = candidate + keep * (self._hidden - candidate)
        return self._hidden

    def _choose(self, head: np.ndarray, acting: bool) -> Any:
        sampled = self._settings["sampled"]
        if self._settings["box"] is None:
            action = int(np.argmax(head + sampled * np.random.gumbel(size=head.shape))) if acting else 0
            self._previous = np.eye(len(head))[action]
            return action
        noise = sampled * np.exp(self._weights["log_std"]) * np.random.normal(size=head.shape)
        self._previous = acting * np.clip(head + noise, -1, 1)
        low, high = self._settings["box"]
        return low + (self._previous + 1) / 2 * (high - low)
