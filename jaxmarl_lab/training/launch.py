"""Starting or resuming a run. A run that is refused leaves no folder."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_native import hardware
from envs_native.settings import user_path
from jaxmarl_lab.config import building, compose, sources, unused_keys
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.display.notebook import display_here
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation import episodes
from jaxmarl_lab.evaluation.summary import seen_by_training
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.runs.seed_runner import width_for
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.storage import pytrees, tracking
from jaxmarl_lab.storage.folder import RunFolder, claim_default
from jaxmarl_lab.training import hosts, saving
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.jobs import run_training
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.resuming import reopen
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, take


def fit(
    algo: str | type | None = None,
    env: str | type | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train, as `python -m jaxmarl_lab.train` does, and return the run.

    `algo` and `env` are names, or classes of your own. `settings` are that command's keys, such as `seeds`, `steps`,
    `out`, `init`, `config` or `resume`; `overrides` takes those with a dot in them. Bad input raises InputError, and a
    run that cannot go on raises RuntimeError.
    """
    given = sources.flatten({"algo": algo, "env": env, **settings})
    return train(sources.flatten({**given, **(overrides or {})}), quiet)


def train(given: Values, quiet: bool = False) -> Run:
    given = dict(given)
    resume = given.pop("resume", None)
    if resume is not None:
        folder = RunFolder(user_path(resume))
        folder.read_config()  # before the lock leaves a file in what may be no run folder
        with locked(folder):
            return _resume(folder, given, quiet)
    if HERE.rank:  # host 0 checks the command and makes the folder, which has all that the others need
        return _resume(RunFolder(Path(hosts.gather("")[0])), {}, quiet)
    return _start(given, quiet)


@contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Host 0 holds the lock for all."""
    for writer in saving.abandoned():
        writer.join()
    with nullcontext() if HERE.rank else folder.locked():
        hosts.barrier()
        yield


def display_for(quiet: bool) -> Display:
    """Host 0 prints for all."""
    return display_here(quiet or HERE.rank > 0)


def _start(given: Values, quiet: bool) -> Run:
    request_devices(compose.devices_of(given))
    config = compose.compose(given)
    out = config.train.out
    if out:
        RunFolder(out).refuse_if_taken()
    chosen = unused_keys.chosen(given, config)
    (config,), batches = prepare([config], chosen, out or Path("runs").absolute(), new=True)
    unused_keys.refuse(unused_keys.find(chosen, config.env, batches.algorithm))
    origin = origin_of(config, batches)
    folder = RunFolder(out) if out else claim_default(f"{config.algo.label}-{config.env.label}")
    with folder.locked():
        with folder.drafting() as draft:
            create(draft, config, origin)
        try:
            hosts.gather(str(folder.path))
            return _run(config, batches, folder, quiet)
        except machine.TooLarge:
            if not folder.checkpoints.steps():
                shutil.rmtree(folder.path)
                if not out and not any(folder.path.parent.iterdir()):
                    folder.path.parent.rmdir()
            raise


def _resume(folder: RunFolder, given: Values, quiet: bool) -> Run:
    request_devices(compose.devices_of(folder.read_config() | given))  # reading a checkpoint starts JAX
    (config,), batches = prepare([reopen(folder, given)], {}, folder.path)
    return _run(config, batches, folder, quiet)


def prepare(
    configs: Sequence[Config], given: Values, place: Path | None, new: bool = False
) -> tuple[list[Config], SeedBatches]:
    """Build what trains `configs`, which differ only in sweepable keys, and complete them with what it decided.

    They must fit this machine's memory and the disk at `place`, unless that is None.
    """
    train = configs[0].train
    count = len(configs) * configs[0].train.seeds
    if train.wandb and not HERE.rank:
        tracking.refuse_if_unusable(count)
    if given.get("config"):  # which may be a run's, to be repeated
        kept = tuple(key for key in configs[0].env.settings.linked_keys if f"env.{key}" not in given)
        RunFolder(user_path(given["config"]).parent).links.refuse_if_changed(configs[0].env, kept)
    env, env_part = building.build_env(configs[0].env, given)
    algorithm = building.build_algorithm(configs[0].algo, env, env_part.name)
    for key, testing in (("episodes", True), ("validation_episodes", False)):
        if new and key not in given and (cases := episodes.cases(env, testing)):
            train = train.model_copy(update={key: cases})
    swept = [config.algo.settings.model_dump(include=config.algo.settings.sweepable()) for config in configs]
    settings = [algorithm.config.model_copy(update=values) for values in swept]
    batches = SeedBatches(algorithm, train, [own.hyper() for own in settings])
    if place:
        batches.refuse_if_too_large(place)
        with hardware.using(train.chosen_hardware):
            width = width_for(env, train.seeds, batches.own_rows)
            episodes.batch_size(env, max(train.episodes, train.validation_episodes), width)
    envs = [env_part, *(config.env if not new else env_part for config in configs[1:])]  # each has its own input files
    completed = zip(configs, settings, envs, strict=True)
    return [Config(replace(config.algo, settings=own), part, train) for config, own, part in completed], batches


class Origin(NamedTuple):
    params: Params  # to start from, or None
    seen: set[str]  # digests of the cases that will have trained or chosen the run's weights


def origin_of(config: Config, batches: SeedBatches) -> Origin:
    """With `init`, seed k starts from the best weights of that run's seed k, going round again if it has fewer."""
    seen = seen_by_training(batches.algorithm.env)
    if config.train.init is None:
        return Origin(None, seen)
    source = Run(config.train.init)
    best = source.restore_for(batches.algorithm, config).weights.choose("best")
    return Origin(take(best, np.arange(config.train.seeds) % len(source.seeds)), seen | source.seen_cases())


def create(folder: RunFolder, config: Config, origin: Origin) -> None:
    """Write all that the run needs to be resumed."""
    if origin.params is not None:
        pytrees.save(folder.initial_weights, {"policy": origin.params}, {})
    folder.write_seen(origin.seen)
    folder.write_config(config)


def _run(config: Config, batches: SeedBatches, folder: RunFolder, quiet: bool) -> Run:
    def resume_hint() -> str:
        steps = folder.checkpoints.steps()
        saved = f"The run is saved at step {steps[0]:,}" if steps else "Nothing has been saved yet"
        return f"{saved}. Continue with:\n  {folder.resume_command}"

    display = display_for(quiet)
    record = Record(config, folder, batches.shapes.learner.params, batches.own(0))
    for summary in run_training(batches, [record], display, str(folder.path), resume_hint):
        display.table(summary)
    display.say(f"Curves, logs and checkpoints are in {folder.path}")
    return Run(folder.path)
