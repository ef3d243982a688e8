"""Timing compiled programs. Each case gets a new process, so that its compile time and memory are its own."""

import gc
import os
import time
from functools import partial

import jax
import jax.numpy as jnp

from benchmarks import arithmetic
from benchmarks.cases import EnvCase, TrainingCase
from benchmarks.common import Effort, Figures, peak_bytes, timings
from envs_native.api import PyTree, random_action
from jaxmarl_lab import make_env
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.config import building, compose
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.runtime import cache, compiling, machine
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import size_in_bytes

ACCELERATOR_COPIES = 128  # times those of a CPU
LONGEST_EPISODE = 200


def device() -> str:
    devices = jax.local_devices()
    count = machine.cores() if jax.default_backend() == "cpu" else len(devices)
    return f"{count} × {devices[0].device_kind}, jax {jax.__version__}"


def stepping(case: EnvCase, effort: Effort) -> Figures:
    if case.one_core and hasattr(os, "sched_setaffinity"):  # before XLA starts its threads, which inherit it
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    env = make_env(case.env, **case.settings)
    copies = case.copies
    copies *= 1 if jax.default_backend() == "cpu" else ACCELERATOR_COPIES
    keys = jax.random.split(jax.random.key(0), copies)
    steps = min(env.spec.max_steps, LONGEST_EPISODE)

    def actions_of(key: jax.Array) -> jax.Array:
        first = env.reset(key)[1].obs
        return jax.vmap(lambda key: random_action(key, env.spec, first))(jax.random.split(key, steps))

    def play(keys: jax.Array, actions: jax.Array) -> PyTree:
        def step(carry: PyTree, now: tuple[jax.Array, jax.Array]) -> tuple[PyTree, None]:
            return jax.vmap(env.step)(now[0], carry[0], now[1]), None

        step_keys = jax.vmap(lambda key: jax.random.split(key, steps), out_axes=1)(keys)
        return jax.lax.scan(step, jax.vmap(env.reset)(keys), (step_keys, actions))[0]

    actions = jnp.asarray(compiling.jit(jax.vmap(actions_of, out_axes=1), hot=False)(keys))
    began = time.perf_counter()
    program = compiling.jit(play).lower(keys, actions).compile()
    figures: Figures = {"compile_s": time.perf_counter() - began}
    taken = timings(lambda: program(keys, actions), effort.seconds / 4, effort.repeats)
    return figures | {"env_steps_per_s": [copies * steps / seconds for seconds in taken]} | _memory()


def compile_seconds(case: TrainingCase) -> float:
    return _compiled(case)[1]


def training(case: TrainingCase, effort: Effort) -> Figures:
    batches, seconds = _compiled(case)
    config = batches.algorithm.config
    seeds = _config(case).train.seeds
    stride = config.steps_per_iteration
    # Far enough into the schedule that every phase that only collects or clones is over.
    done = max(getattr(config, "warmup_steps", 0) // stride + 1, 2)
    batches.start(None)
    batches.advance(0, done)
    done = max(done, _config(case).train.horizon // stride // 2)

    def timed(count: int) -> float:
        nonlocal done
        began = time.perf_counter()
        batches.advance(done, count)
        done += count
        return (time.perf_counter() - began) / count

    count = max(1, round(effort.seconds / timed(1)))
    rates = [seeds * stride / timed(count) for _ in range(effort.repeats)]
    figures: Figures = {"env_steps_per_s": rates, "compile_s": seconds, "state_mb": size_in_bytes(batches.shapes) / 1e6}
    figures |= _memory()
    batches.release()
    updates = arithmetic.update_rates(partial(_algorithm, _config(case)), effort.seconds / 8, effort.repeats)
    peak = arithmetic.device_rate(effort.seconds / 16)
    return figures | {"update_share": [rate / peak for rate in updates], "device_gflops": peak / 1e9}


def _config(case: TrainingCase) -> Config:
    keys = dict(case.keys)
    request_devices(None)
    return compose.compose(keys) if case.presets else compose.check({"steps": 10**7, **keys})


def _algorithm(config: Config) -> Algorithm:
    return building.build_algorithm(config.algo, building.build_env(config.env, {})[0], config.env.name)


def _compiled(case: TrainingCase) -> tuple[SeedBatches, float]:
    """With the seconds that it takes to trace and compile the programs that start and that train."""
    config = _config(case)
    _algorithm(config)  # for its imports, which do not count; what it traces does
    jax.clear_caches()
    gc.set_threshold(100_000)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # this and the threshold as in the train command
    began = time.perf_counter()
    algorithm = _algorithm(config)
    batches = SeedBatches(algorithm, config.train, [algorithm.config.hyper()])
    lowerings = partial(batches.lower_start, None), batches.lower_advance
    with cache.cached():
        compiling.compile_all(lower() for lower in lowerings)
    return batches, time.perf_counter() - began


def _memory() -> Figures:
    stats = jax.local_devices()[0].memory_stats() or {}
    on_device = {"device_peak_mb": stats["peak_bytes_in_use"] / 1e6} if stats.get("peak_bytes_in_use") else {}
    return {"peak_mb": peak_bytes() / 1e6, **on_device}
