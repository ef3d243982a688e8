"""The training program: an algorithm's iterations in one jitted loop, vmapped over seeds."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_lab.algos import Algorithm, Clock
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.runner import compiling, keys
from jaxmarl_lab.runner.splitting import Split

MAX_LOGS = 64


class TrainState(NamedTuple):
    """All that training changes. Every leaf has a leading axis over seeds."""

    learner: Any
    log_sums: Array  # [MAX_LOGS] since the last row of train.csv, in the order of `Program.log_names`
    log_counts: Array


def _placed(sharding: Any, shapes: Any) -> Any:
    return jax.tree.map(lambda like: like.update(sharding=sharding), shapes)


class Program:
    """The number of iterations is an argument, so how a run is cut into chunks changes no bit and needs no compile."""

    def __init__(self, algorithm: Algorithm, seeds: list[int], horizon: int, devices: int = 1) -> None:
        self.algorithm = algorithm
        self.log_names: list[str] = []  # known once `advance` has been traced
        self._seeds, self._horizon = np.asarray(seeds, np.uint32), np.int32(horizon)
        self._hyper = {key: np.full(len(seeds), value) for key, value in algorithm.config.hyper().items()}
        self._start = compiling.jit(jax.vmap(self._start_seed), hot=False)
        self._advance = compiling.jit(self._iterate, donate_argnums=0)
        self.shapes: TrainState = self._start.eval_shape(self._seeds, None, self._hyper)
        self._layout = None
        if devices > 1:
            split = Split(algorithm, self.shapes, devices)
            self._layout = split.layout
            layouts = {"in_shardings": (split.layout, *[None] * 4), "out_shardings": split.layout}
            self._advance = compiling.jit(split.run(self._iterate), donate_argnums=0, **layouts)

    def serving(self, seeds: Sequence[int], hypers: Sequence[Hyper]) -> Self:
        """The same compiled program for as many other seeds, each with numeric settings of its own."""
        other = copy.copy(self)
        other._seeds = np.asarray(seeds, np.uint32)
        other._hyper = {key: np.array([hyper[key] for hyper in hypers]) for key in self._hyper}
        return other

    def lower_advance(self) -> jax.stages.Lowered:
        state = self._layout and jax.tree.map(_placed, self._layout, self.shapes)
        return self._advance.lower(state or self.shapes, self._hyper, *[np.int32(0)] * 3)

    def lower_start(self, params: Any = None) -> jax.stages.Lowered:
        return self._start.lower(self._seeds, params, self._hyper)

    def start(self, params: Any = None) -> TrainState:
        """The state at step 0, from fresh weights or from `params` [seeds, ...]."""
        return self._start(self._seeds, params, self._hyper)

    def advance(self, state: TrainState, done: int, iterations: int) -> TrainState:
        """Run `iterations` after the `done` so far. `state` is used up."""
        counts = np.int32(done), np.int32(iterations), self._horizon
        state = jax.device_put(state, self._layout) if self._layout else state
        return jax.block_until_ready(self._advance(state, self._hyper, *counts))

    def drain_logs(self, state: TrainState) -> tuple[TrainState, dict[str, np.ndarray]]:
        """Each logged scalar's mean [seeds] since the last call; NaN where there was none."""
        sums, counts = np.asarray(state.log_sums), np.asarray(state.log_counts)
        means = sums / np.where(counts > 0, counts, np.nan)
        cleared = state._replace(log_sums=jnp.array(np.zeros_like(sums)), log_counts=jnp.array(np.zeros_like(counts)))
        return cleared, dict(zip(self.log_names, means.T, strict=False))

    def _start_seed(self, seed: Array, params: Any, hyper: Hyper) -> TrainState:
        params_key, key = jax.random.split(keys.stream(keys.TRAINING, seed))
        if params is None:
            params = self.algorithm.init_params(params_key)
        return TrainState(self.algorithm.init(key, params, hyper), jnp.zeros(MAX_LOGS), jnp.zeros(MAX_LOGS))

    def _iterate(self, state: TrainState, hyper: Hyper, done: Array, iterations: Array, horizon: Array) -> TrainState:
        def one_seed(clock: Clock, state: TrainState, hyper: Hyper) -> TrainState:
            learner, logs = self.algorithm.iterate(state.learner, hyper, clock)
            if len(logs) > MAX_LOGS:
                raise ValueError(f"An algorithm may log {MAX_LOGS} scalars, and this one logs {len(logs)}.")
            self.log_names[:] = logs
            values = jnp.array([*logs.values(), *[0.0] * (MAX_LOGS - len(logs))], state.log_sums.dtype)
            logged = ~jnp.isnan(values)
            return TrainState(learner, state.log_sums + jnp.where(logged, values, 0.0), state.log_counts + logged)

        def all_seeds(iteration: Array, state: TrainState) -> TrainState:
            clock = Clock(iteration * self.algorithm.config.steps_per_iteration, horizon)
            return jax.vmap(partial(one_seed, clock))(state, hyper)

        return jax.lax.fori_loop(done, done + iterations, all_seeds, state)
