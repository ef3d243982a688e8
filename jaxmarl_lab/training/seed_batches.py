"""The seeds of all points of a sweep, shared out in blocks to cores or devices, and gathered again.

A row is one seed of one point. Rows never talk to each other, so they need no collective: each block runs the one
program from a thread. On a CPU a block is one row, which keeps its working set in cache and makes its bits independent
of what runs beside it. Of several hosts, each has a stretch of the rows.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import jax
import numpy as np

from envs_native import hardware
from envs_native.capabilities import is_hosted
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.program import Block, Program, TrainState
from jaxmarl_lab.trees import Params, PyTree, from_host, is_key, size_in_bytes, take, to_host


class SeedBatches:
    """Holds this host's training state. A point's tree goes in whole, [seeds, ...], and comes out as its rows here."""

    def __init__(self, algorithm: Algorithm, settings: TrainSettings, points: Sequence[Hyper]) -> None:
        self.algorithm = algorithm
        self._seeds = settings.seeds
        self._points = len(points)
        self._split_over = max(1, settings.devices // HERE.count)
        self.spans_hosts = settings.devices > 1 and HERE.count > 1
        rows = np.arange(len(points) * settings.seeds)
        own = rows if self.spans_hosts else np.array_split(rows, HERE.count)[HERE.rank]
        self._reported = own[:0] if self.spans_hosts and HERE.rank else own
        devices = jax.local_devices()
        on_cpu = jax.default_backend() == "cpu"
        if settings.devices > 1 or is_hosted(algorithm.env):
            width = len(own)  # collectives, and a simulator's workers, serve one call at a time
        elif settings.vmap_seeds or not on_cpu:
            width = min(len(own), settings.vmap_seeds or -(-len(own) // len(devices)))
        else:
            width = 1  # a CPU's devices are the same cores, and each would compile anew
            devices = devices[:1]
        # The last block is filled up with copies of the last row, so that all have one shape.
        width = max(width, 1)
        self._blocks = own[np.minimum(np.arange(-(-len(own) // width) * width), len(own) - 1)].reshape(-1, width)
        self.devices = devices[: len(self._blocks)]
        self._threads = min(len(self._blocks), machine.cores() if on_cpu else len(self.devices))
        with hardware.using(settings.chosen_hardware):
            self._program = Program(algorithm, [0] * width, settings.horizon, settings.devices)
        self._arguments = [
            Block.of(settings.seed + rows % self._seeds, [points[point] for point in rows // self._seeds])
            for rows in self._blocks
        ]
        self.shapes: TrainState = jax.tree.map(
            lambda like: like.update(shape=(self._seeds, *like.shape[1:])), self._program.shapes
        )
        self._states: list[TrainState] = []

    @property
    def log_names(self) -> list[str]:
        return self._program.log_names

    def refuse_if_too_large(self, folder: Path, programs: Sequence[jax.stages.Compiled] = ()) -> None:
        """Raise `machine.TooLarge` if the state does not fit, beside what these compiled `programs` need."""
        state_bytes = self._points * size_in_bytes(self.shapes)
        calls = max(self._threads, self._split_over) * max(map(machine.program_bytes, programs), default=0)
        working = len(self._blocks) * size_in_bytes(self._program.shapes) + calls
        advice = f"Lower algo.{self.algorithm.config.largest_size}{' or seeds' * (self._seeds > 1)}."
        machine.refuse_if_too_large(state_bytes, working, advice, folder, max(len(self.devices), self._split_over))

    def lower_advance(self) -> jax.stages.Lowered:
        return self._program.trace_advance().lower()

    def lower_start(self, params: Sequence[Params] | None) -> jax.stages.Lowered:
        return self._program.lower_start(params and self._scattered(params, 0))

    def start(self, params: Sequence[Params] | None) -> None:
        """From fresh weights, or from each point's `params`."""

        def start(block: int) -> TrainState:
            weights = params and self._scattered(params, block)
            return jax.block_until_ready(self._program.start(weights, self._arguments[block]))

        self._states = self._each(start)

    def restore(self, states: Sequence[TrainState]) -> None:
        plain = [jax.tree.map(to_host, state) for state in states]
        self._states = self._each(
            lambda block: self._program.placed(jax.tree.map(from_host, self._scattered(plain, block), self.shapes))
        )

    def advance(self, done: int, iterations: int) -> None:
        self._states = self._each(
            lambda block: self._program.advance(self._states[block], done, iterations, self._arguments[block])
        )

    def drain_logs(self) -> list[dict[str, np.ndarray]]:
        """For each point, every logged scalar's mean since the last call."""
        drained = self._each(lambda block: self._program.drain_logs(self._states[block]))
        self._states = [state for state, _ in drained]
        like = self.shapes.log_sums
        means = (self._gathered([means for _, means in drained], like, point) for point in range(self._points))
        return [dict(zip(self.log_names, rows.T, strict=False)) for rows in means]

    def params(self, point: int) -> Params:
        return self._gathered([state.learner.params for state in self._states], self.shapes.learner.params, point)

    def state(self, point: int) -> TrainState:
        return self._gathered([self._program.readable(state) for state in self._states], self.shapes, point)

    def release(self) -> None:
        self._states = []

    def _each(self, work: Callable[[int], PyTree]) -> list[PyTree]:
        def on_its_device(block: int) -> PyTree:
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

    def _scattered(self, points: Sequence[PyTree], block: int) -> PyTree:
        """From a tree for each point, that of one block."""
        rows = self._blocks[block]
        if len(points) == 1 and np.array_equal(rows, range(self._seeds)):
            return points[0]
        trees = [take(points[row // self._seeds], row % self._seeds) for row in rows]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    def _gathered(self, blocks: Sequence[PyTree], like: PyTree, point: int) -> PyTree:
        """From a tree for each block, the rows of one point; `like` gives their shapes, should there be none."""
        (places,) = np.nonzero(self._reported // self._seeds == point)
        width = self._blocks.shape[1]
        if not len(places):
            return jax.tree.map(_no_rows, like)
        first = places[0]
        end = places[-1] + 1
        parts = (
            take(jax.tree.map(to_host, blocks[block]), slice(max(0, first - block * width), end - block * width))
            for block in range(first // width, -(-end // width))
        )
        return jax.tree.map(lambda *leaves: np.concatenate(leaves) if leaves[1:] else leaves[0], *parts)


def _no_rows(like: PyTree) -> np.ndarray:
    plain = jax.eval_shape(jax.random.key_data, like) if is_key(like) else like
    return np.zeros((0, *plain.shape[1:]), plain.dtype)
