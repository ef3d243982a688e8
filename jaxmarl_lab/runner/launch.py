"""Starting or resuming a run, and seeing it through to its final table. All checks come before the first write."""

import os
import signal
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envs_native import InputError
from envs_native.api import Renders
from jaxmarl_lab.analysis.curves import draw_curves
from jaxmarl_lab.analysis.tables import read_table
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.runner import compiling, episodes, keys, machine, storage
from jaxmarl_lab.runner.display import Display
from jaxmarl_lab.runner.errors import Interrupted, RunError
from jaxmarl_lab.runner.files import replacing, write_json, write_text
from jaxmarl_lab.runner.folder import RunFolder, claim_default
from jaxmarl_lab.runner.ladder import hold_round_robin
from jaxmarl_lab.runner.logs import TABLES, as_csv, episode_rows
from jaxmarl_lab.runner.program import Program
from jaxmarl_lab.runner.run import Run
from jaxmarl_lab.runner.signals import stop_requests
from jaxmarl_lab.runner.simulators import attending
from jaxmarl_lab.runner.splitting import request_devices
from jaxmarl_lab.runner.summary import Summary, summarise
from jaxmarl_lab.runner.training import Training
from jaxmarl_lab.trees import size_in_bytes, take

FREE_ON_RESUME = ("steps", "episodes", "checkpoint_seconds", "devices")


def fit(
    algo: str | None = None,
    env: str | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train, as `python -m jaxmarl_lab.train` does, and return the run.

    `settings` are that command's keys, such as `seeds`, `steps`, `out`, `init`, `config` or `resume`; `overrides` takes
    those with a dot in them. Bad input raises InputError, and a run that cannot go on raises RuntimeError.
    """
    given = sources.flatten({"algo": algo, "env": env, **settings})
    return train(sources.flatten({**given, **(overrides or {})}), quiet)


def train(given: Values, quiet: bool = False) -> Run:
    given = dict(given)
    resume = given.pop("resume", None)
    return _start(given, quiet) if resume is None else _resume(resume, given, quiet)


def _start(given: Values, quiet: bool) -> Run:
    config = compose.compose(given)
    out = config.train.out
    if out:
        RunFolder(out).refuse_if_taken()
    config, program = _prepare(config, given, out or Path("runs").absolute())
    for key, testing in (("episodes", True), ("validation_episodes", False)):
        if key not in given and (count := episodes.cases(program.algorithm.env, testing)):
            config = replace(config, train=config.train.model_copy(update={key: count}))
    initial_params = _borrow_weights(config, program)
    folder = RunFolder(out) if out else claim_default(config)
    with folder.locked():
        folder.refuse_if_taken()  # again, now that nobody else can begin there
        if initial_params is not None:
            storage.save(folder.initial_weights, {"policy": initial_params}, {})
        folder.write_config(config)
        return _see_through(config, program, folder, quiet)


def _resume(path: Any, given: Values, quiet: bool) -> Run:
    folder = RunFolder(Path(os.path.expanduser(path)))  # noqa: PTH111
    folder.read_config()  # before the lock leaves a file in what may not be a run folder
    with folder.locked():
        values = folder.read_config()
        logged = max(read_table(folder.path / name).get("step", np.zeros(1)).max(initial=0) for name in TABLES)
        if logged and not folder.checkpoints.steps():
            raise InputError(
                f"{folder.path} has logs up to step {logged} and no checkpoint, so it cannot go on. "
                f"To repeat the run in a new folder, use config={folder.config}"
            )
        stored, config = compose.check(values), compose.check(values | given)
        before, after = sources.flatten(stored.as_dict()), sources.flatten(config.as_dict())
        for key in given:
            if key not in FREE_ON_RESUME and (key not in before or before[key] != after[key]):
                was = f" from {before[key]} to {after[key]}" if key in before else ""
                raise InputError(
                    f"{key.removesuffix('.name')} cannot change{was} on resume; only {', '.join(FREE_ON_RESUME)} can. "
                    "To start a new run from these weights, use init=DIR."
                )
        if config.train.steps != stored.train.steps:
            config = replace(config, train=config.train.model_copy(update={"schedule_steps": stored.train.horizon}))
        config, program = _prepare(config, {}, folder.path)
        reached, stride = max(folder.checkpoints.steps(), default=0), config.algo.settings.steps_per_iteration
        if config.train.steps <= reached - stride:
            raise InputError(f"steps={config.train.steps} is behind this run, which has reached step {reached}.")
        return _see_through(config, program, folder, quiet, rewrite_config=config.train != stored.train)


def _prepare(config: Config, given: Values, place: Path) -> tuple[Config, Program]:
    request_devices(config.train.devices)
    env, env_part = compose.build_env(config.env, given)
    algorithm = compose.build_algorithm(config.algo, env, config.env.name)
    program = Program(algorithm, config.train.seed_values, config.train.horizon, config.train.devices)
    machine.refuse_if_too_large(size_in_bytes(program.shapes), algorithm.footprint(), config.train.seeds, place)
    episodes.batch_size(env, max(config.train.episodes, config.train.validation_episodes), config.train.seeds)
    return replace(config, algo=replace(config.algo, settings=algorithm.config), env=env_part), program


def _borrow_weights(config: Config, program: Program) -> Any:
    """With `init`, seed k starts from the best weights of that run's seed k, going round again if it has fewer."""
    if config.train.init is None:
        return None
    source = Run(config.train.init)
    best = source.restore_for(program.algorithm, config).weights.choose("best")
    return take(best, np.arange(config.train.seeds) % len(source.seeds))


def _see_through(config: Config, program: Program, folder: RunFolder, quiet: bool, rewrite_config: bool = False) -> Run:
    compiling.use_cache()
    display = Display(quiet)
    training = Training(program, config.train, folder, display)
    with stop_requests() as stop:
        try:
            restored = bool(folder.checkpoints.steps())
            initial_params = _restore(training, program, folder)
            if rewrite_config:
                folder.write_config(config)
            folder.write_measures(training.examiner.spec)
            seeds = f"{config.train.seeds} seeds" if config.train.seeds > 1 else f"seed {config.train.seed}"
            origin = f", from step {training.step:,}" if restored else ""
            display.say(f"{config.algo.name} on {config.env.name}, {seeds}{origin}, in {folder.path}")
            if config.train.steps > config.train.horizon:
                display.say(f"The schedules end at step {config.train.horizon:,}, and keep their last values after it.")
            with display, attending(program.algorithm.env, lambda: _way_on(folder)):
                training.run(stop, restored, initial_params)
                _raise_if_all_diverged(training, folder)
                display.phase("evaluating")
                summary = _conclude(config, program, training, folder, display)
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped. {_way_on(folder)}", stop.signal or signal.SIGINT) from None
        except OSError as error:
            raise RunError(f"Cannot write to {folder.path}: {error.strerror or error}. {_way_on(folder)}") from error
    display.table(summary)
    if idle := [name for name, values in read_table(folder.path / "train.csv").items() if np.isnan(values).all()]:
        display.say(f"No {idle[0]} was logged: the run ended within its warm-up, so its weights are untrained.")
    display.say(f"Curves, logs and checkpoints are in {folder.path}")
    return Run(folder.path)


def _restore(training: Training, program: Program, folder: RunFolder) -> Any:
    """Put `training` at the newest sound checkpoint. If there is none yet, return any weights to start from."""
    params = program.shapes.learner.params
    try:
        if folder.checkpoints.steps():
            restored = folder.checkpoints.restore(params, program.shapes)
            if len(restored.learner.log_sums) != len(program.shapes.log_sums):
                raise storage.Misfit(f"it has {len(restored.learner.log_sums)} seeds")
            folder.checkpoints.set_aside_after(restored.step)
            training.restore(restored)
        elif folder.initial_weights.exists():
            return storage.load(folder.initial_weights, {"policy": params})[0]["policy"]
    except storage.Misfit as error:
        raise InputError(f"The checkpoint does not fit {folder.config}: {error}. Was that file edited?") from None
    except storage.Damaged as error:
        raise InputError(f"{folder.initial_weights} is damaged ({error}).") from None
    return None


def _raise_if_all_diverged(training: Training, folder: RunFolder) -> None:
    if not training.selection.healthy.any():
        raise RunError(
            f"Every seed has diverged by step {training.step}; their last good weights are in {folder.path}. "
            "Try a lower learning rate."
        )


def _way_on(folder: RunFolder) -> str:
    steps = folder.checkpoints.steps()
    saved = f"The run is saved at step {steps[0]:,}" if steps else "Nothing has been trained yet"
    return f"{saved}. Continue with:\n  {folder.resume_command}"


def _conclude(config: Config, program: Program, training: Training, folder: RunFolder, display: Display) -> Summary:
    """Measure each seed's best weights on the test episodes, and draw the pictures."""
    env, seeds, selection = program.algorithm.env, config.train.seed_values, training.selection
    opponent = training.examiner.opponent
    results = training.player.play(selection.best, keys.TEST, 0, config.train.episodes)
    summary = summarise(
        results,
        training.references,
        env,
        config.env,
        algo=config.algo.name,
        actions=program.algorithm.actions,
        episode_seed=0,
        seeds=seeds,
        checkpoint="best",
        selection=selection,
        timing=training.timing,
        opponent=opponent and opponent.name,
    )
    write_text(
        folder.path / "final_episodes.csv", as_csv(episode_rows(dict(enumerate(seeds)), selection.best_step, results))
    )
    write_json(folder.summary, summary)
    title = f"{config.algo.name} on {config.env.name}"
    if opponent:
        display.phase("playing the round robin")
        hold_round_robin(program.algorithm, program.shapes.learner.params, config.train, folder, title)
        title += f" against {opponent.name}"
    with replacing(folder.path / "curves.png") as draft:
        metrics, losses = (read_table(folder.path / name) for name in ("metrics.csv", "train.csv"))
        draw_curves(metrics, losses, training.examiner.spec.headline, summary["baselines"], title, draft)
    if isinstance(env, Renders):
        with replacing(folder.path / "trajectory.png") as draft:
            env.render(training.player.record(selection.best, keys.TEST, 0), draft, f"{title}, seed {seeds[0]}")
    return summary
