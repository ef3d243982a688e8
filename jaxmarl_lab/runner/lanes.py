"""Every seed of every point of a sweep is a lane. Here they are dealt out to cores or devices, and gathered again.

Lanes never talk to each other, so they need no collective: blocks of them run the one program from a thread each. On a
CPU a block is one lane, which keeps its working set in cache and makes its bits independent of what runs beside it.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from envs_native.api import ResetsInPlace, RunsOnHost
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.runner import machine
from jaxmarl_lab.runner.program import Program, TrainState
from jaxmarl_lab.trees import from_host, take, to_host


class Lanes:
    """Holds the training state. Whatever goes in or comes out is on the host, and is one point's: [seeds, ...]."""

    def __init__(self, algorithm: Algorithm, settings: TrainSettings, points: Sequence[Hyper]) -> None:
        self.algorithm, self._seeds, count = algorithm, settings.seeds, len(points) * settings.seeds
        devices, on_cpu = jax.local_devices(), jax.default_backend() == "cpu"
        if settings.devices > 1 or isinstance(algorithm.env, ResetsInPlace | RunsOnHost):
            width = count  # collectives, and a simulator's workers, serve one call at a time
        elif settings.vmap_seeds or not on_cpu:
            width = min(count, settings.vmap_seeds or -(-count // len(devices)))
        else:
            width, devices = 1, devices[:1]  # a CPU's devices are the same cores, and each would compile anew
        # The last block is filled up with copies of the last lane, so that all have one shape.
        self._blocks = np.minimum(np.arange(-(-count // width) * width), count - 1).reshape(-1, width)
        self.devices = devices[: len(self._blocks)]
        self._threads = min(len(self._blocks), machine.cores() if on_cpu else len(self.devices))
        program = Program(algorithm, [0] * width, settings.horizon, settings.devices)
        self._programs = [
            program.serving(settings.seed + lanes % self._seeds, [points[lane // self._seeds] for lane in lanes])
            for lanes in self._blocks
        ]
        self.shapes: TrainState = jax.tree.map(
            lambda like: like.update(shape=(self._seeds, *like.shape[1:])), program.shapes
        )
        self._states: list[Any] = []

    def lower_advance(self) -> jax.stages.Lowered:
        return self._programs[0].lower_advance()

    def lower_start(self, params: Sequence[Any] | None) -> jax.stages.Lowered:
        return self._programs[0].lower_start(params and self._dealt(params, 0))

    def start(self, params: Sequence[Any] | None) -> None:
        """From fresh weights, or from each point's `params`."""
        self._states = self._each(
            lambda block: jax.block_until_ready(self._programs[block].start(params and self._dealt(params, block)))
        )

    def restore(self, states: Sequence[TrainState]) -> None:
        plain = [jax.tree.map(to_host, state) for state in states]

        def placed(block: int) -> Any:
            state = jax.tree.map(from_host, self._dealt(plain, block), self.shapes)
            return jax.device_put(state, may_alias=False)  # it will be donated

        self._states = self._each(placed)

    def advance(self, done: int, iterations: int) -> None:
        self._states = self._each(lambda block: self._programs[block].advance(self._states[block], done, iterations))

    def drain_logs(self) -> list[dict[str, np.ndarray]]:
        """For each point, every logged scalar's mean since the last call."""
        drained = self._each(lambda block: self._programs[block].drain_logs(self._states[block]))
        self._states, names = [state for state, _ in drained], self._programs[0].log_names
        means = [[logs[name] for name in names] for _, logs in drained]  # as lists, whose order `tree.map` keeps
        points = range(int(self._blocks.max()) // self._seeds + 1)
        return [dict(zip(names, self._gathered(means, point), strict=True)) for point in points]

    def params(self, point: int) -> Any:
        return self._gathered([state.learner.params for state in self._states], point)

    def state(self, point: int) -> TrainState:
        return self._gathered(self._states, point)

    def release(self) -> None:
        self._states = []

    def _each(self, work: Callable[[int], Any]) -> list[Any]:
        def on_its_device(block: int) -> Any:
            device = block % len(self.devices)
            with jax.default_device(self.devices[device]) if device else nullcontext():
                return work(block)

        if self._threads == 1:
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

    def _gathered(self, blocks: Sequence[Any], point: int) -> Any:
        """From a tree for each block, that of one point."""

        def parts() -> Iterator[Any]:
            width, first, end = self._blocks.shape[1], point * self._seeds, (point + 1) * self._seeds
            for block in range(first // width, -(-end // width)):
                own = slice(max(0, first - block * width), end - block * width)
                yield take(jax.tree.map(to_host, blocks[block]), own)

        return jax.tree.map(lambda *leaves: np.concatenate(leaves) if leaves[1:] else leaves[0], *parts())
