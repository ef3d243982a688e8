"""Evaluating many seeds: one to a core on a CPU, and all in one call on an accelerator."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from envs_native import Env, hardware
from envs_native.capabilities import is_hosted
from jaxmarl_lab.evaluation.episodes import CPU_EPISODES, Controller, EpisodeRunner, Results
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.trees import Params, PyTree, take, with_rows

TEST_CALLS = 8


def width_for(env: Env, seeds: int, rows: int) -> int:
    """How many of `rows` sets of weights, from runs of `seeds` each, play in one call.

    Alone in its call, a seed has the same figures to the last bit, however many hosts share the run.
    """
    if hardware.on_gpu() or jax.default_backend() != "cpu":
        return max(rows, 1)
    return max(min(seeds, rows), 1) if is_hosted(env) else 1  # a simulator's workers serve one call at a time


def episodes_for(validation: int, test: int) -> int:
    """What to size a run's one runner for. On a GPU each validation plays as many, so the test takes a few calls."""
    return max(validation, min(test, max(CPU_EPISODES, -(-test // TEST_CALLS))) if hardware.on_gpu() else test)


class SeedRunner:
    """Stands in for an `EpisodeRunner`, and takes the weights of any number of seeds, `width` at a time."""

    def __init__(self, env: Env, evaluator: Evaluator | None, actor: Controller, episodes: int, width: int) -> None:
        """Without an `evaluator` the actor plays itself, and weights are pairs."""
        self.width = width
        self._runner = (
            evaluator.runner(actor, episodes, width) if evaluator else EpisodeRunner(env, actor, episodes, width, actor)
        )
        self._threads = 1 if is_hosted(env) else machine.cores()
        self._compiled = False

    def lower(self, shapes: Params) -> Iterator[jax.stages.Lowered]:
        return self._runner.lower(with_rows(shapes, self.width))

    def play(self, params: Params, purpose: int, seed: int, episodes: int) -> Results:
        """Without a seed there are no metrics."""
        count = len(jax.tree.leaves(params)[0])

        @hardware.pinned
        def play(first: int) -> Results:
            return self._runner.play(self._block(params, first), purpose, seed, episodes)

        firsts = range(0, count, self.width)
        alone = 1 if len(firsts) == 1 or not self._compiled else 0  # or else each thread would compile
        played = [play(first) for first in firsts[:alone]]
        with ThreadPoolExecutor(self._threads) as pool:
            played += (pool.map if self._threads > 1 else map)(play, firsts[alone:])
        self._compiled |= bool(played)
        return {name: np.concatenate([block[name] for block in played])[:count] for name in next(iter(played), ())}

    def record(self, params: Params, purpose: int, seed: int) -> PyTree:
        """The env's states through the first episode of the first seed."""
        return self._runner.record(self._block(params, 0), purpose, seed)

    def _block(self, params: Params, first: int) -> Params:
        """The last is filled up with copies of the last seed."""
        return take(params, np.minimum(first + np.arange(self.width), len(jax.tree.leaves(params)[0]) - 1))
