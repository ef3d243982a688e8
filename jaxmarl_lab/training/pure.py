"""A training run as pure functions, for one seed. The runner adds files, clocks and signals to the same two steps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import InputError, hardware
from envs_native.capabilities import is_hosted
from envs_native.streams import stream_of
from jaxmarl_lab import keys, rollout
from jaxmarl_lab.algos import Algorithm, Clock
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config import building, compose, sources, unused_keys
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.trees import Params, PyTree

OF_THE_RUN = ("steps", "schedule_steps", "hardware")  # the command's other keys are those of the runner


class TrainResult(NamedTuple):
    params: Params  # the last weights, for `Policy(algorithm, params)`
    metrics: dict[
        str, Array
    ]  # [iterations] the columns of train.csv; NaN before the first update, or where no episode ended


class Iteration(NamedTuple):
    state: PyTree
    logs: dict[str, Array]  # the learner's own
    returns: tuple[Array, Array] | None  # the sum and the number of those of the episodes that ended, if it plays any


def start(algorithm: Algorithm, key: Array, hyper: Hyper, params: Params = None) -> PyTree:
    """The learner's state at step 0, from fresh weights or from `params`."""
    params_key, key = jax.random.split(jax.random.fold_in(key, keys.TRAINING))
    return algorithm.init(key, algorithm.init_params(params_key) if params is None else params, hyper)


def iterate(algorithm: Algorithm, state: PyTree, hyper: Hyper, number: Array, horizon: Array) -> Iteration:
    """The iteration of this `number`, in schedules of `horizon` env steps. A learner may log a `return` of its own."""
    clock = Clock(number * algorithm.config.steps_per_iteration, horizon)
    state, logs = algorithm.iterate(state, {"shaping_weight": algorithm.config.shaping_weight(clock), **hyper}, clock)
    state, returns = rollout.drain_returns(state)
    return Iteration(state, logs, None if returns is None or "return" in logs else algorithm.devices.sum(returns))


def make_train(
    algo: str | type | None = None,
    env: str | type | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Callable[..., TrainResult]:
    """A whole run as a pure function of a key, to jit, vmap or scan. The arguments are those of `fit`.

    With `jax.random.key(k)` it is the run of seed k. A second argument may give other values, traced if you like, for
    the keys in the algorithm's `traced`: `whole_run(key, {"lr": rate})`.
    """
    given = sources.flatten({**sources.flatten({"algo": algo, "env": env, **settings}), **(overrides or {})})
    config = compose.compose(given)
    chosen = unused_keys.chosen(given, config)
    built_env, env_part = building.build_env(config.env, chosen)
    if is_hosted(built_env):
        raise InputError(f"env={config.env.label} runs outside JAX, so its run is no pure function. Use fit.")
    if (stream := stream_of(built_env)).buckets > 1:
        raise InputError(f"A pure function cannot stream its data from disk. Use fit, or: {stream.advice}")
    algorithm = building.build_algorithm(config.algo, built_env, env_part.name)
    of_the_runner = [key for key in given if key in TrainSettings.model_fields and key not in OF_THE_RUN]
    needs = dict.fromkeys(of_the_runner, "fit, since this run has one key, no files and no evaluation")
    unused_keys.refuse(needs | unused_keys.find(chosen, env_part, algorithm))
    iterations = -(-config.train.steps // algorithm.config.steps_per_iteration)

    def whole_run(key: Array, traced: Mapping[str, Any] | None = None) -> TrainResult:
        hyper = {name: jnp.asarray(value) for name, value in algorithm.config.hyper().items()}
        if unknown := (traced or {}).keys() - hyper.keys():
            raise InputError(f"{min(unknown)} is not traced. Those that are: {', '.join(hyper)}.")
        hyper |= {name: jnp.asarray(value, jnp.float32) for name, value in (traced or {}).items()}
        if not jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
            key = jax.random.wrap_key_data(key)

        def once(state: PyTree, number: Array) -> tuple[PyTree, dict[str, Array]]:
            state, logs, returns = iterate(algorithm, state, hyper, number, jnp.int32(config.train.horizon))
            if returns:
                total, episodes = returns
                logs = {"return": total / episodes, **logs}
            return state, {**logs, "step": (number + 1) * algorithm.config.steps_per_iteration}

        with hardware.using(config.train.chosen_hardware):
            state, metrics = jax.lax.scan(once, start(algorithm, key, hyper), jnp.arange(iterations))
        return TrainResult(state.params, metrics)

    return whole_run
