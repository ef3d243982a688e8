"""The training program: an algorithm's iterations in one jitted loop, vmapped over seeds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import InputError, hardware
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.training import pure
from jaxmarl_lab.training.data_parallel import Split
from jaxmarl_lab.training.feed import Feed
from jaxmarl_lab.trees import Params, PyTree, size_in_bytes, take, with_rows

MAX_LOGS = 64


class TrainState(NamedTuple):
    """All that training changes. Every leaf has a leading axis over seeds."""

    learner: PyTree
    log_sums: (
        Array  # [1 + MAX_LOGS] since the last row of train.csv: of the episodes' returns, then of the learner's logs
    )
    log_counts: Array


class Block(NamedTuple):
    """The seeds of one call of the program, each with numeric settings of its own. Leaves are [seeds]."""

    seeds: PyTree
    hyper: dict[str, PyTree]

    @classmethod
    def of(cls, seeds: PyTree, hypers: Sequence[Hyper]) -> Self:
        return cls(np.asarray(seeds, np.uint32), {key: np.array([hyper[key] for hyper in hypers]) for key in hypers[0]})


def _over_seeds(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """`jax.vmap`. One seed does without, which spares a second tracing and keeps slices from becoming gathers."""
    if count > 1:
        return jax.vmap(function)
    return lambda *arguments: take(function(*jax.tree.map(lambda leaf: leaf.squeeze(0), arguments)), None)


class Program:
    """The number of iterations is an argument, so how a run is cut into chunks changes no bit and needs no compile."""

    def __init__(self, algorithm: Algorithm, seeds: list[int], horizon: int, devices: int | np.ndarray = 1) -> None:
        """Its methods serve `seeds` at the algorithm's own settings, or any `Block` of as many.

        `devices` is as for `Split`. It keeps to the code paths of the hardware that is current now.
        """
        self.algorithm = algorithm
        self.log_slots: dict[str, int] = {}  # each column's place in `log_sums`, known once `advance` has been traced
        self._block = Block.of(seeds, [algorithm.config.hyper()] * len(seeds))
        self._horizon = np.int32(horizon)
        self._vmapped = len(seeds) if isinstance(devices, int) else 1  # of the seeds, on one device
        self.feed = Feed(algorithm, horizon)
        self._start = compiling.jit(hardware.pinned(self._start_seeds), hot=False)
        iterate = hardware.pinned(self._iterate)
        jit = partial(compiling.jit, short_sums=algorithm.has_short_sums, donate_argnums=0)
        self._advance = jit(iterate)
        first = self._start.eval_shape(self._parts(self._block)[0], None, self.feed.shapes)
        self.shapes: TrainState = with_rows(first, len(seeds))
        is_split = not isinstance(devices, int) or devices > 1
        self._split = split = Split(algorithm, self.shapes, devices) if is_split else None
        if split:
            layouts = {"in_shardings": (split.layout, *[None] * 5), "out_shardings": split.layout}
            self._advance = jit(split.run(iterate), **layouts)

    @property
    def state_bytes(self) -> int:
        """Of a block, on this host."""
        return self._split.bytes_here(self.shapes) if self._split else size_in_bytes(self.shapes)

    def trace_advance(self) -> jax.stages.Traced:
        state = self.shapes
        if self._split:
            state = jax.tree.map(lambda like, sharding: like.update(sharding=sharding), state, self._split.layout)
        return self._advance.trace(state, self._block.hyper, *[np.int32(0)] * 3, self.feed.shapes)

    def lower_start(self, params: Params = None) -> jax.stages.Lowered:
        return self._start.lower(*self._parts((self._block, params))[0], self.feed.shapes)

    def start(self, params: Params = None, block: Block | None = None) -> TrainState:
        """The state at step 0, from fresh weights or from `params` [seeds, ...]."""
        data = self.feed.at(0)
        parts = [self._start(*part, data) for part in self._parts((block or self._block, params))]
        state = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts) if parts[1:] else parts[0]
        return self._split.spread(state) if self._split else state

    def placed(self, state: TrainState) -> TrainState:
        """A copy of a state from the host, which `advance` may use up."""
        return self._split.spread(state) if self._split else jax.device_put(state, may_alias=False)

    def readable(self, state: TrainState) -> TrainState:
        return self._split.readable(state) if self._split else state

    def advance(self, state: TrainState, done: int, iterations: int, block: Block | None = None) -> TrainState:
        """Run `iterations` after the `done` so far, which lie in one of the feed's stretches. `state` is used up."""
        hyper = (block or self._block).hyper
        numbers = jax.device_put((hyper, np.int32(done), np.int32(iterations), self._horizon))
        return jax.block_until_ready(self._advance(state, *numbers, self.feed.at(done)))

    def drain_logs(self, state: TrainState) -> tuple[TrainState, np.ndarray]:
        """The means [seeds, 1 + MAX_LOGS] since the last call; NaN where there was none."""
        sums = np.asarray(state.log_sums)
        counts = np.asarray(state.log_counts)
        means = sums / np.where(counts > 0, counts, np.nan)
        cleared = state._replace(log_sums=jnp.array(np.zeros_like(sums)), log_counts=jnp.array(np.zeros_like(counts)))
        return self._split.spread(cleared) if self._split else cleared, means

    def _parts(self, tree: PyTree) -> list[PyTree]:
        """A block's `tree`, cut into what one device has."""
        count = len(self._block.seeds)
        return [tree] if self._vmapped == count else [take(tree, slice(seed, seed + 1)) for seed in range(count)]

    def _start_seeds(self, block: Block, params: Params, data: PyTree) -> TrainState:
        with self.feed.stream.reading(data):
            return _over_seeds(self._start_seed, self._vmapped)(block, params)

    def _start_seed(self, block: Block, params: Params) -> TrainState:
        learner = self._start_learner(jax.random.key(block.seeds), block.hyper, params)
        return TrainState(learner, jnp.zeros(1 + MAX_LOGS), jnp.zeros(1 + MAX_LOGS))

    def _start_learner(self, key: Array, hyper: Hyper, params: Params) -> PyTree:
        return pure.start(self.algorithm, key, hyper, params)

    def _iterate(
        self, state: TrainState, hyper: Hyper, done: Array, iterations: Array, horizon: Array, data: PyTree
    ) -> TrainState:
        def once(number: Array, state: TrainState) -> TrainState:
            def one_seed(state: TrainState, hyper: Hyper) -> TrainState:
                learner = self.feed.begin(state.learner, number)
                return self._logged(state, pure.iterate(self.algorithm, learner, hyper, number, horizon))

            return _over_seeds(one_seed, self._vmapped)(state, hyper)

        with self.feed.stream.reading(data):
            return jax.lax.fori_loop(done, done + iterations, once, state)

    def _logged(self, state: TrainState, iteration: pure.Iteration) -> TrainState:
        learner, logs, returns = iteration
        if len(logs) > MAX_LOGS:
            raise ValueError(f"An algorithm may log {MAX_LOGS} scalars, and this one logs {len(logs)}.")
        if taken := logs.keys() & {"seed", "step"}:
            raise InputError(f"The algorithm logs {min(taken)!r}, which is a column of train.csv already. Rename it.")
        self.log_slots = ({"return": 0} if returns else {}) | {name: at for at, name in enumerate(logs, 1)}
        values = jnp.pad(jnp.array(list(logs.values()), state.log_sums.dtype), (0, MAX_LOGS - len(logs)))
        logged = ~jnp.isnan(values)
        total, episodes = returns or (0.0, 0.0)
        sums = jnp.append(total, jnp.where(logged, values, 0.0))
        return TrainState(learner, state.log_sums + sums, state.log_counts + jnp.append(episodes, logged))
