"""Each seed's best weights, and its last good ones."""

from typing import NamedTuple, Self

import jax
import numpy as np

from envs_native import EnvSpec
from jaxmarl_lab.trees import Params


class Selection(NamedTuple):
    """Held on the host. Every leaf has a leading axis over seeds."""

    best: Params  # the weights with the best validation score
    best_score: np.ndarray  # signed, so that higher is better
    best_step: np.ndarray
    last_good: Params  # the weights at the last evaluation before any divergence
    diverged_at: np.ndarray  # the step on which it was found, or -1

    @classmethod
    def start(cls, params: Params) -> Self:
        """Also takes shapes from `jax.eval_shape`."""
        seeds = len(jax.tree.leaves(params)[0])
        zeros = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), params)
        return cls(zeros, np.full(seeds, -np.inf), np.zeros(seeds, np.int64), zeros, np.full(seeds, -1, np.int64))

    @property
    def healthy(self) -> np.ndarray:
        return self.diverged_at < 0

    def healthy_at(self, step: int) -> np.ndarray:
        return self.healthy | (self.diverged_at > step)

    def note_divergence(self, params: Params, logs: dict[str, np.ndarray], step: int) -> Self:
        """Mark the seeds whose weights are no longer finite, or whose losses have overflowed."""
        broken = ~_finite(params) | np.isinf(list(logs.values())).any(0)
        return self._replace(diverged_at=np.where(self.healthy & broken, step, self.diverged_at))

    def disregard_before(self, step: int) -> Self:
        """Weights from before `step` are untrained. They only stand in until there are others."""
        return self._replace(best_score=np.where(self.best_step < step, -np.inf, self.best_score))

    def note_evaluation(
        self, params: Params, means: dict[str, np.ndarray], spec: EnvSpec, step: int, edge: np.ndarray | float = 0.0
    ) -> Self:
        """Keep `params` for the seeds that improved. Of equal scores the later wins, as it has trained for longer.

        `edge` counts for them in that comparison, and is no part of the score that is kept.
        """
        score = means[spec.score] * (-1 if spec.score in spec.lower_is_better else 1)
        score = np.where(np.isnan(score), -np.inf, score)
        healthy = self.healthy_at(step)
        better = healthy & (score + edge >= self.best_score)
        return self._replace(
            best=_choose(better, params, self.best),
            best_score=np.where(better, score, self.best_score),
            best_step=np.where(better, step, self.best_step),
            last_good=_choose(healthy, params, self.last_good),
        )

    def latest(self, params: Params) -> Params:
        """The current weights, or for a seed that has diverged its last good ones."""
        return _choose(self.healthy & _finite(params), params, self.last_good)


def _finite(params: Params) -> np.ndarray:
    return np.all(
        [np.isfinite(np.asarray(leaf)).all(tuple(range(1, leaf.ndim))) for leaf in jax.tree.leaves(params)], 0
    )


def _choose(seeds: np.ndarray, new: Params, old: Params) -> Params:
    return jax.tree.map(lambda left, right: np.where(seeds.reshape(-1, *[1] * (left.ndim - 1)), left, right), new, old)
