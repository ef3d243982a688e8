"""The seeds of all points of a sweep, dealt out in blocks to cores or devices, and gathered again.

A lane is one seed of one point. Lanes never talk to each other, so they need no collective: each block runs the one
program from a thread. On a CPU a block is one lane, which keeps its working set in cache and makes its bits independent
of what runs beside it. Of several hosts, each has a stretch of the lanes.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from envs_native.capabilities import ResetsInPlace, RunsOnHost
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.program import Block, Program, TrainState
from jaxmarl_lab.trees import from_host, is_key, take, to_host


class SeedBatches:
    """Holds this host's training state. A point's tree goes in whole, [seeds, ...], and comes out as its rows here."""

    def __init__(self, algorithm: Algorithm, settings: TrainSettings, points: Sequence[Hyper]) -> None:
        self.algorithm, self._seeds, self._points = algorithm, settings.seeds, len(points)
        self.spans_hosts = settings.devices > 1 and HERE.count > 1
        lanes = np.arange(len(points) * settings.seeds)
        own = lanes if self.spans_hosts else np.array_split(lanes, HERE.count)[HERE.rank]
        self._told = own[:0] if self.spans_hosts and HERE.rank else own
        devices, on_cpu = jax.local_devices(), jax.default_backend() == "cpu"
        if settings.devices > 1 or isinstance(algorithm.env, ResetsInPlace | RunsOnHost):
            width = len(own)  # collectives, and a simulator's workers, serve one call at a time
        elif settings.vmap_seeds or not on_cpu:
            width = min(len(own), settings.vmap_seeds or -(-len(own) // len(devices)))
        else:
            width, devices = 1, devices[:1]  # a CPU's devices are the same cores, and each would compile anew
        # The last block is filled up with copies of the last lane, so that all have one shape.
        width = max(width, 1)
        self._blocks = own[np.minimum(np.arange(-(-len(own) // width) * width), len(own) - 1)].reshape(-1, width)
        self.devices = devices[: len(self._blocks)]
        self._threads = min(len(self._blocks), machine.cores() if on_cpu else len(self.devices))
        self._program = Program(algorithm, [0] * width, settings.horizon, settings.devices)
        self._arguments = [
            Block.of(settings.seed + lanes % self._seeds, [points[point] for point in lanes // self._seeds])
            for lanes in self._blocks
        ]
        self.shapes: TrainState = jax.tree.map(
            lambda like: like.update(shape=(self._seeds, *like.shape[1:])), self._program.shapes
        )
        self._states: list[Any] = []

    @property
    def log_names(self) -> list[str]:
        return self._program.log_names

    def lower_advance(self) -> jax.stages.Lowered:
        return self._program.trace_advance().lower()

    def lower_start(self, params: Sequence[Any] | None) -> jax.stages.Lowered:
        return self._program.lower_start(params and self._dealt(params, 0))

    def start(self, params: Sequence[Any] | None) -> None:
        """From fresh weights, or from each point's `params`."""

        def start(block: int) -> TrainState:
            weights = params and self._dealt(params, block)
            return jax.block_until_ready(self._program.start(weights, self._arguments[block]))

        self._states = self._each(start)

    def restore(self, states: Sequence[TrainState]) -> None:
        plain = [jax.tree.map(to_host, state) for state in states]
        self._states = self._each(
            lambda block: self._program.placed(jax.tree.map(from_host, self._dealt(plain, block), self.shapes))
        )

    def advance(self, done: int, iterations: int) -> None:
        self._states = self._each(
            lambda block: self._program.advance(self._states[block], done, iterations, self._arguments[block])
        )

    def drain_logs(self) -> list[dict[str, np.ndarray]]:
        """For each point, every logged scalar's mean since the last call."""
        drained = self._each(lambda block: self._program.drain_logs(self._states[block]))
        self._states, like = [state for state, _ in drained], self.shapes.log_sums
        means = (self._gathered([means for _, means in drained], like, point) for point in range(self._points))
        return [dict(zip(self.log_names, rows.T, strict=False)) for rows in means]

    def params(self, point: int) -> Any:
        return self._gathered([state.learner.params for state in self._states], self.shapes.learner.params, point)

    def state(self, point: int) -> TrainState:
        return self._gathered([self._program.readable(state) for state in self._states], self.shapes, point)

    def release(self) -> None:
        self._states = []

    def _each(self, work: Callable[[int], Any]) -> list[Any]:
        def on_its_device(block: int) -> Any:
            device = block % len(self.devices)
            with jax.default_device(self.devices[device]) if device else nullcontext():
                return work(block)

        if self._threads <= 1:
            return [on_its_device(block) for block in range(len(self._blocks))]
        pool = ThreadPoolExecutor(self._threads)
        try:
            return list(pool.map(on_its_device, range(len(self._blocks))))
        finally:
            pool.shutdown(cancel_futures=True)

    def _dealt(self, points: Sequence[Any], block: int) -> Any:
        """From a tree for each point, that of one block."""
        lanes = self._blocks[block]
        if len(points) == 1 and np.array_equal(lanes, range(self._seeds)):
            return points[0]
        rows = [take(points[lane // self._seeds], lane % self._seeds) for lane in lanes]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)

    def _gathered(self, blocks: Sequence[Any], like: Any, point: int) -> Any:
        """From a tree for each block, the rows of one point; `like` gives their shapes, should there be none."""
        (places,), width = np.nonzero(self._told // self._seeds == point), self._blocks.shape[1]
        if not len(places):
            return jax.tree.map(_no_rows, like)
        first, end = places[0], places[-1] + 1
        parts = (
            take(jax.tree.map(to_host, blocks[block]), slice(max(0, first - block * width), end - block * width))
            for block in range(first // width, -(-end // width))
        )
        return jax.tree.map(lambda *leaves: np.concatenate(leaves) if leaves[1:] else leaves[0], *parts)


def _no_rows(like: Any) -> np.ndarray:
    plain = jax.eval_shape(jax.random.key_data, like) if is_key(like) else like
    return np.zeros((0, *plain.shape[1:]), plain.dtype)
