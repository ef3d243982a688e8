"""Exploitability: how well a fresh learner does against a frozen policy, after a fixed budget of training."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from rich.console import Console
from rich.progress import track

from envs_native import InputError
from jaxmarl_lab import keys
from jaxmarl_lab.algos.base import Hyper
from jaxmarl_lab.config import sources
from jaxmarl_lab.config.schema import BestResponseSettings, TrainSettings
from jaxmarl_lab.config.validate import validate
from jaxmarl_lab.evaluation.refereed import Trained
from jaxmarl_lab.evaluation.summary import Summary
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.training.data_parallel import default_mesh
from jaxmarl_lab.training.program import Block, Program
from jaxmarl_lab.trees import Params, PyTree, concatenate, take

CALLS = 200  # of the program for each seed, between which a signal is heard


class _Responding(Program):
    """The weights that it is started from are its opponent's."""

    def _start_learner(self, key: Array, hyper: Hyper, params: Params) -> PyTree:
        params_key, key = jax.random.split(jax.random.fold_in(key, keys.RESPONSE))
        fresh = self.algorithm.init_params(params_key)
        init: Any = self.algorithm.init
        return init(key, fresh, hyper, fresh if params is None else params)


def best_response(
    run: Run | str | os.PathLike[str], *, overrides: Mapping[str, Any] | None = None, **settings: Any
) -> Summary:
    """Train a fresh learner against each seed of a self-play run, and return its figures against that seed.

    `settings` are `response_steps`, and like `overrides` those of `Run.evaluate`. A score of 0.5 or less means that the
    learner found nothing to exploit; a stronger one might.
    """
    given = sources.flatten({**settings, **(overrides or {})})
    steps = validate(BestResponseSettings, {"response_steps": given.pop("response_steps", None)}).response_steps
    run = run if isinstance(run, Run) else Run(run)
    return run.measure(given, partial(_train, steps=steps), timing={"env_steps": steps or run.config["steps"]})


def _train(frozen: Trained, settings: TrainSettings, steps: int | None) -> Params:
    """The last weights [seeds, ...] of the run's own learner, trained afresh against each of its seeds."""
    algorithm = frozen.algorithm
    if not algorithm.responds:
        raise InputError("best_response=true needs a run of algo=selfplay or selfplay_long.")
    iterations = -(-(steps or settings.steps) // algorithm.config.steps_per_iteration)
    mesh = default_mesh(algorithm, settings, 1)
    program = _Responding(algorithm, [0], steps or settings.horizon, 1 if mesh is None else mesh)
    console = Console(stderr=True)
    responses = []
    for place, seed in enumerate(settings.seed_values):
        block = Block.of([seed], [algorithm.config.hyper()])
        state = program.start(take(frozen.params, slice(place, place + 1)), block)
        chunk = -(-iterations // CALLS)
        title = f"training a best response to seed {seed}"
        if not console.is_terminal:
            console.print(f"{title}...")
        for done in track(
            range(0, iterations, chunk), title, console=console, transient=True, disable=not console.is_terminal
        ):
            state = program.advance(state, done, min(chunk, iterations - done), block)
        params = jax.device_get(program.readable(state).learner.params)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
            raise RunError(f"The best response to seed {seed} diverged, so its score would say nothing.")
        responses.append(params)
    return concatenate(responses)
