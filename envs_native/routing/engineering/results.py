"""The answers of a policy to all its matrices, with their figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from envs_native.capabilities import ratio_of_means
from envs_native.routing.engineering.figures import Answered, Figures, Judge
from envs_native.routing.engineering.network import Network
from envs_native.routing.traffic import ListedTraffic, Traffic

FIGURES = ("cost", "peak_utilisation", "weighted_delay", "lost", "loss_rate", "starved_pairs")


@dataclass
class Results:
    """`played` holds one seed's metrics, [episodes, ...]."""

    played: Mapping[str, np.ndarray]
    network: Network
    traffic: Traffic
    tables: np.ndarray | None  # the user's, [1 or matrices, arcs, N]
    judge: Judge
    has_optimum: bool

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.played["number"].astype(int)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """[episodes, arcs]; None where the answers are tables."""
        return None if self.played["by_table"].any() else self.played["weights"].astype(np.int32)

    def name(self, at: int) -> str:
        return self.traffic.names[self.numbers[at]] if self.traffic.names else f"random matrix {at + 1}"

    def judged(self, weights: np.ndarray | None = None, part: slice = slice(None)) -> Iterator[Figures]:
        """A chunk at a time, the figures of the answers, or of one set of other `weights`."""
        places = np.arange(len(self))[part]
        for chunk in np.split(places, range(self.judge.chunk, len(places), self.judge.chunk)):
            own = self.played["weights"][chunk] if weights is None else np.tile(weights, (len(chunk), 1))
            table = None
            if weights is None and self.weights is None and self.tables is not None:
                table = self.tables.take(self.numbers[chunk], 0, mode="clip")
            seeds = self.played["seed"][chunk].astype(np.int32)
            yield self.judge.figures(Answered(self._matrices(chunk), own.astype(np.int32), table, seeds))

    def scalars(self, weights: np.ndarray | None = None) -> Figures:
        chunks = [[found[name] for name in FIGURES] for found in self.judged(weights)]
        return dict(zip(FIGURES, np.concatenate(chunks, 1).astype(float), strict=True))

    @cached_property
    def default(self) -> Figures:
        return self.scalars(self.network.default)

    @cached_property
    def present(self) -> Figures:
        return (
            self.default if (self.network.present == self.network.default).all() else self.scalars(self.network.present)
        )

    @cached_property
    def metrics(self) -> Figures:
        own = self.scalars()
        changes = np.full(len(self), np.nan) if self.weights is None else (self.weights != self.network.present).sum(1)
        own |= {"cost_ratio": ratio_of_means(own["cost"], self.default["cost"]), "changes": changes * 1.0}
        if self.has_optimum:
            optimum = np.array([self.judge.optimum(self._matrices(np.array([at]))[0]) for at in range(len(self))])
            own |= {"optimum": optimum, "over_optimum": own["peak_utilisation"] / optimum}
        return own

    def _matrices(self, places: np.ndarray) -> np.ndarray:
        if isinstance(self.traffic, ListedTraffic):
            return self.traffic.matrices[self.numbers[places]]
        return self.played["traffic"][places]
