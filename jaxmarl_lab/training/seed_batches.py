"""The seeds of all points of a sweep, shared out in blocks to cores or devices, and gathered again.

A row is one seed of one point. Rows never talk to each other, so they need no collective: each block runs the one
program from a thread. On a CPU a block is one row, which keeps its working set in cache and makes its bits independent
of what runs beside it; or, of a learner that is split by default, one row for each pair of cores. Of several hosts,
each has a stretch of the rows, and never sees the others' state.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import jax
import numpy as np

from envs_native import hardware
from envs_native.capabilities import is_hosted
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.rollout import Copies
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.storage.pytrees import Share
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.data_parallel import default_mesh
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.program import Block, Program, TrainState
from jaxmarl_lab.trees import Params, PyTree, concatenate, from_host, is_key, size_in_bytes, take, to_host, with_rows


class SeedBatches:
    """Holds this host's training state. A point's tree goes in as the rows `held` here, and comes out as its `own`."""

    def __init__(self, algorithm: Algorithm, settings: TrainSettings, points: Sequence[Hyper]) -> None:
        self.algorithm = algorithm
        self._seeds = settings.seeds
        self._points = len(points)
        split = settings.devices or 1
        self.spans_hosts = split > 1 and HERE.count > 1
        rows = np.arange(len(points) * settings.seeds)
        self._own = np.array_split(rows, HERE.count)[HERE.rank]
        self._held = rows if self.spans_hosts else self._own
        held = self._held
        devices = jax.local_devices()
        on_cpu = jax.default_backend() == "cpu"
        mesh = default_mesh(algorithm, settings, len(held))
        self._split_over = max(1, split // HERE.count) if mesh is None else mesh.size
        self._split_unasked = mesh is not None
        if on_cpu and settings.chosen_hardware == "cpu":
            devices = devices[:1]  # a CPU's devices are the same cores, and each would compile anew
        if mesh is not None:
            width = len(mesh)
        elif split > 1 or is_hosted(algorithm.env):
            width = len(held)  # collectives, and a simulator's workers, serve one call at a time
        elif settings.vmap_seeds or not on_cpu:
            width = min(len(held), settings.vmap_seeds or -(-len(held) // len(devices)))
        else:
            width = 1
            devices = devices[:1]
        # The last block is filled up with copies of the last row, so that all have one shape.
        width = max(width, 1)
        self._blocks = held[np.minimum(np.arange(-(-len(held) // width) * width), len(held) - 1)].reshape(-1, width)
        self.devices = devices[: len(self._blocks)]
        self._threads = min(len(self._blocks), machine.cores() if on_cpu and mesh is None else len(self.devices))
        # `jax.jit` keeps a trace for each hardware that is current, so every thread has to name the same.
        self._on_its_path = partial(hardware.using, settings.chosen_hardware)
        with self._on_its_path():
            self._program = Program(algorithm, [0] * width, settings.horizon, split if mesh is None else mesh)
        self._first_seed = settings.seed
        self.retune(points)
        self.shapes: TrainState = with_rows(self._program.shapes, self._seeds)
        self._states: list[TrainState] = []

    def retune(self, points: Sequence[Hyper]) -> None:
        """Give the points these traced numbers, for a training that is yet to start. It needs no new compile."""
        self._arguments = [
            Block.of(self._first_seed + rows % self._seeds, [points[point] for point in rows // self._seeds])
            for rows in self._blocks
        ]

    @property
    def own_rows(self) -> int:
        return len(self._own)

    def own(self, point: int) -> Share:
        """The seeds of a point that this host evaluates and saves."""
        return self._share(self._own, point)

    def held(self, point: int) -> Share:
        """Those that it trains: its own, or all if each learner is split over the hosts."""
        return self._share(self._held, point)

    def refuse_if_too_large(self, folder: Path, programs: Sequence[jax.stages.Compiled] = ()) -> None:
        """Raise `machine.TooLarge` if the state does not fit, beside what these compiled `programs` need."""
        state_bytes = self._points * size_in_bytes(self.shapes)
        calls = max(self._threads, self._split_over) * max(map(machine.program_bytes, programs), default=0)
        to_place = len(self._blocks) - len(self._states)  # a restored state has left the free memory already
        working = to_place * self._program.state_bytes + calls
        advice = f"Lower algo.{self.algorithm.config.largest_size}{' or seeds' * (self._seeds > 1)}."
        advice += " With devices=1, a replay takes half the memory." * self._split_unasked
        devices = max(len(self.devices), self._split_over)
        share = len(self._held) / (self._points * self._seeds)
        machine.refuse_if_too_large(state_bytes, working, advice, folder, devices, share)

    def lower_advance(self) -> jax.stages.Lowered:
        with self._on_its_path():
            return self._program.trace_advance().lower()

    def lower_start(self, params: Sequence[Params] | None) -> jax.stages.Lowered:
        like = self._program.shapes.learner.params
        zeros = params and jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
        with self._on_its_path():
            return self._program.lower_start(zeros)

    def start(self, params: Sequence[Params] | None) -> None:
        """From fresh weights, or from each point's `params`."""

        def start(block: int) -> TrainState:
            weights = params and self._scattered(params, block)
            return jax.block_until_ready(self._program.start(weights, self._arguments[block]))

        self._program.feed.at(0)  # before the threads ask for it
        self._states = self._each(start)

    def restore(self, states: Sequence[TrainState]) -> None:
        plain = [jax.tree.map(to_host, state) for state in states]
        self._states = self._each(
            lambda block: self._program.placed(jax.tree.map(from_host, self._scattered(plain, block), self.shapes))
        )

    def advance(self, done: int, iterations: int) -> None:
        def advance(stretch: tuple[int, int], block: int) -> TrainState:
            return self._program.advance(self._states[block], *stretch, self._arguments[block])

        for stretch in self._program.feed.stretches(done, iterations):
            self._program.feed.at(stretch[0])  # before the threads ask for it
            with self._in_step():
                self._states = self._each(partial(advance, stretch))

    def drain_logs(self) -> list[dict[str, np.ndarray]]:
        """For each point, every logged scalar's mean since the last call."""
        drained = self._each(lambda block: self._program.drain_logs(self._states[block]))
        self._states = [state for state, _ in drained]
        like = self.shapes.log_sums
        means = (self._gathered([means for _, means in drained], like, point) for point in range(self._points))
        return [{name: rows[:, at] for name, at in self._program.log_slots.items()} for rows in means]

    def params(self, point: int) -> Params:
        return self._gathered([state.learner.params for state in self._states], self.shapes.learner.params, point)

    def faults(self, point: int) -> list[np.ndarray]:
        """The `fault` of each set of env copies in the state."""
        return self._gathered(self._readable([_faults(state) for state in self._states]), _faults(self.shapes), point)

    def snapshot(self, final: bool) -> Callable[[int], TrainState]:
        """Each point's state now, for another thread. `advance` writes in place, so all but a `final` one is a copy.

        A copy on an accelerator takes milliseconds, and its way to the host then holds nothing up.
        """
        states = self._readable(self._states)
        if self.spans_hosts or not (final or self._has_room()):
            return [self._gathered(states, self.shapes, point) for point in range(self._points)].__getitem__
        if not final:
            states = jax.tree.map(lambda leaf: jax.device_put(leaf, leaf.sharding, may_alias=False), states)
        return partial(self._gathered, jax.block_until_ready(states), self.shapes)

    def release(self) -> None:
        self._states = []

    def _share(self, rows: np.ndarray, point: int) -> Share:
        seeds = (rows[rows // self._seeds == point] % self._seeds).tolist()
        return Share(range(seeds[0], seeds[-1] + 1) if seeds else range(0), self._seeds, HERE.count)

    def _has_room(self) -> bool:
        """For a copy of the state on each accelerator, and as much again, beside the most that it has held so far."""
        each = len(self._blocks) * size_in_bytes(self._program.shapes) / max(1, len(self.devices))
        stats = [device.memory_stats() or {} for device in jax.local_devices()]
        return all(own.get("bytes_limit", 0) - own.get("peak_bytes_in_use", 0) > 2 * each for own in stats)

    def _in_step(self) -> AbstractContextManager[None]:
        return hosts.in_step() if self.spans_hosts else nullcontext()

    def _readable(self, blocks: Sequence[PyTree]) -> list[PyTree]:
        with self._in_step():
            return jax.block_until_ready([self._program.readable(block) for block in blocks])

    def _each(self, work: Callable[[int], PyTree]) -> list[PyTree]:
        def on_its_device(block: int) -> PyTree:
            device = block % len(self.devices)
            with self._on_its_path(), jax.default_device(self.devices[device]) if device else nullcontext():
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
        if len(points) == 1 and np.array_equal(rows, self._held):
            return points[0]
        places = zip(*np.divmod(rows, self._seeds), strict=True)
        trees = [take(points[point], seed - self.held(point).rows.start) for point, seed in places]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    def _gathered(self, blocks: Sequence[PyTree], like: PyTree, point: int) -> PyTree:
        """From a tree for each block, a copy of one point's own rows. `like` gives their shapes, if there are none."""
        places = np.searchsorted(self._held, self._own[self._own // self._seeds == point])
        width = self._blocks.shape[1]
        if not len(places):
            return jax.tree.map(_no_rows, like)
        first = places[0]
        end = places[-1] + 1
        parts = [
            take(jax.tree.map(to_host, blocks[block]), slice(max(0, first - block * width), end - block * width))
            for block in range(first // width, -(-end // width))
        ]
        copied = len(parts) == 1 and jax.default_backend() != "cpu"  # on a CPU `to_host` gives a view
        return parts[0] if copied else concatenate(parts)


def _faults(state: TrainState) -> list[PyTree]:
    parts = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Copies))
    return [part.fault for part in parts if isinstance(part, Copies) and part.fault is not None]


def _no_rows(like: PyTree) -> np.ndarray:
    plain = jax.eval_shape(jax.random.key_data, like) if is_key(like) else like
    return np.zeros((0, *plain.shape[1:]), plain.dtype)
