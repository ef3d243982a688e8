"""Training a sweep, here or on a cluster. Runs that differ only in traced numbers are one job, in one program."""

import logging
import shlex
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax

from envs_native import InputError
from envs_native.settings import user_path
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.grid import points
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.runtime.errors import HostLost, RunError
from jaxmarl_lab.runtime.machine import TooLarge
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.training import hosts, launch, slurm, sweep_folders
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.jobs import OutOfStep, run_training
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.resuming import reopen
from jaxmarl_lab.training.slurm import Launcher
from jaxmarl_lab.training.sweep_folders import Listed

logger = logging.getLogger("jaxmarl_lab")


def sweep(
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> list[Run]:
    """Train a run for every combination in `grid`, as `python -m jaxmarl_lab.train -m` does, and return them in order.

    `grid` maps keys to lists, as in `{"algo": ["vdn", "qmix"], "algo.lr": [3e-4, 1e-3]}`. The other arguments are those
    of `fit`; `out` is the folder that holds the runs, and `resume` continues all in such a folder. With
    `launcher="slurm"` the jobs go to a cluster, which the `slurm.` keys in `overrides` describe.
    """
    launcher, given = slurm.split_keys(sources.flatten({**sources.flatten(settings), **(overrides or {})}))
    for key in filter(slurm.is_key, grid or ()):
        raise InputError(f"{key} holds for all jobs, and cannot be swept. If its value has a comma, put it in quotes.")
    if (path := given.pop("resume", None)) is None:
        path = hosts.from_first(lambda: str(sweep_folders.create(points(grid or {}, given), launcher).path))
        given = {}
    elif grid:
        raise InputError("resume= continues a sweep as it was made, so no key can have several values.")
    return _continue(RunFolder(user_path(path)), given, launcher, quiet)


def _continue(root: RunFolder, given: Values, launcher: Launcher | None, quiet: bool) -> list[Run]:
    """Train what is unfinished. A job that fails is named at the end, and the others go on."""
    if not root.sweep.is_file():
        root.read_config()  # which says what else it is
        raise InputError(f"{root.path} is not the folder of a sweep: it has no {root.sweep.name}.")
    display = launch.display_for(quiet)
    with launch.locked(root):
        listed = sweep_folders.read(root)
        if launcher:
            submitted = _submit(launcher, root, listed, given, display)
        else:
            failures = list(_train_here(root, listed, given, quiet))
    if launcher and submitted and not launcher.settings.wait:
        display.say(f"The runs are in {root.path}. Once the jobs have ended, compare them:\n  {root.report_command}")
        return [Run(folder.path) for folder in listed]
    if launcher:
        failures = launcher.wait(submitted, display)
    _show(listed, display)
    if failures:
        raise RunError(f"These runs of the sweep in {root.path} failed, as said above: {'; '.join(failures)}.")
    display.say(f"The runs are in {root.path}. To compare them:\n  {root.report_command}")
    return [Run(folder.path) for folder in listed]


def _waiting_jobs(root: RunFolder, listed: Listed, given: Values) -> list[list[RunFolder]]:
    configs = {folder: reopen(folder, given) for folder in listed}
    waiting = [folder for folder in listed if not _finished(folder, configs[folder])]
    # The files may have been edited, or one run resumed by itself, since the jobs were dealt.
    marks = [
        (listed[at][1], sweep_folders.shared(configs[at], at.read_config()), *at.checkpoints.steps()[:1])
        for at in waiting
    ]
    names = hosts.from_first(lambda: sweep_folders.grouped([folder.path.name for folder in waiting], marks))
    return [[RunFolder(root.path / name) for name in job] for job in names]


def _train_here(root: RunFolder, listed: Listed, given: Values, quiet: bool, gpus: int = 0) -> dict[str, str]:
    """One job after another, on at least so many `gpus`. Returns the error of each run that failed, by its label."""
    request_devices(*(compose.devices_of(folder.read_config() | given) for folder in listed))
    if gpus and jax.default_backend() == "cpu":
        raise InputError(f'slurm.gpus={gpus}, and JAX finds no GPU on this node. Is "jaxmarl_lab[cuda]" installed?')
    for folder in () if HERE.rank else listed:
        sweep_folders.settle_hardware(folder)
    hosts.barrier()
    display = launch.display_for(quiet)
    failures: dict[str, str] = {}
    jobs = _waiting_jobs(root, listed, given)
    for number, job in enumerate(jobs, 1):
        labels = {folder: listed[folder][0] for folder in job}
        display.say(f"Job {number} of {len(jobs)}: {'; '.join(labels.values())}")
        try:
            _train(labels, given, root, quiet)
        except OutOfStep:
            jobs += [[folder] for folder in job]
        except HostLost:
            raise
        except (RunError, TooLarge) as error:
            logger.warning("%s", error)
            failures |= dict.fromkeys(labels.values(), str(error))
    return failures


def _submit(
    launcher: Launcher, root: RunFolder, listed: Listed, given: Values, display: Display
) -> dict[Any, list[str]]:
    """Returns each job that was submitted, with the labels of its runs."""
    jobs = [{folder: listed[folder] for folder in job} for job in _waiting_jobs(root, listed, given)]
    for job in jobs:
        launcher.refuse_if_unusable(root.path, next(iter(job)).read_config(), len(jobs))
    works = [partial(_train_on_node, root, job, given, launcher.settings.gpus) for job in jobs]
    try:
        handles = launcher.submit(root.path, works) if works else []
    except RunError as error:
        raise RunError(f"{error}\nThe runs are set up. Give the slurm. keys again, with resume={root.path}") from None
    submitted = {handle: [label for label, _ in job.values()] for handle, job in zip(handles, jobs, strict=True)}
    for handle, labels in submitted.items():
        display.say(f"Job {handle.job_id}: {'; '.join(labels)}\n  Its log is {handle.paths.stdout}")
    return submitted


def _train_on_node(root: RunFolder, listed: Listed, given: Values, gpus: int) -> dict[str, str]:
    try:
        return _train_here(root, listed, given, False, gpus)
    except InputError as error:
        logger.warning("%s", error)
        return {label: str(error) for label, _ in listed.values()}


def _finished(folder: RunFolder, config: Config) -> bool:
    summary = folder.read_summary()
    return bool(summary and is_final(summary, config.train.steps) and summary["episodes"] == config.train.episodes)


def _train(labels: Mapping[RunFolder, str], given: Values, root: RunFolder, quiet: bool) -> None:
    with hosts.together(), ExitStack() as stack:
        for folder in labels:
            stack.enter_context(launch.locked(folder))
        configs, batches = launch.prepare([reopen(folder, given) for folder in labels], {}, root.path)
        records = [
            Record(config, folder, batches.shapes.learner.params, batches.own(point), label)
            for point, (config, (folder, label)) in enumerate(zip(configs, labels.items(), strict=True))
        ]
        place = str(root.path if len(records) > 1 else records[0].folder.path)
        changes = [f"{key}={'null' if value is None else value}" for key, value in given.items()]  # for the later jobs
        resume_hint = f"Continue the sweep with:\n  {root.resume_command} {shlex.join(changes)}".rstrip()
        run_training(batches, records, launch.display_for(quiet), place, lambda: resume_hint)


def _show(listed: Listed, display: Display) -> None:
    results = {}
    for folder, (label, _) in listed.items():
        if (summary := folder.read_summary()) and (measures := folder.read_measures()):
            results[label] = summary, measures["headline"][:2]
    if results:
        display.side_by_side(results)
