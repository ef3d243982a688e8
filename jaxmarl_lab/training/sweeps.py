"""Sweeps: a folder of ordinary runs, of which those that differ only in traced numbers train in one program."""

import json
import logging
import re
import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from envs_native import InputError
from envs_native.capabilities import RunsOnHost
from envs_native.settings import user_path
from jaxmarl_lab.config import compose, sources, unused_keys
from jaxmarl_lab.config.grid import Point, points
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, learned
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.runtime.errors import HostLost, RunError
from jaxmarl_lab.runtime.machine import TooLarge
from jaxmarl_lab.storage.files import write_json
from jaxmarl_lab.storage.folder import RunFolder, claim_default
from jaxmarl_lab.training import hosts, launch
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.jobs import OutOfStep, run_training
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.resuming import reopen

LONGEST_NAME = 60
logger = logging.getLogger("jaxmarl_lab")

T = TypeVar("T")


def sweep(
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> list[Run]:
    """Train a run for every combination in `grid`, as `python -m jaxmarl_lab.train -m` does, and return them in order.

    `grid` maps keys to lists, as in `{"algo": ["vdn", "qmix"], "algo.lr": [3e-4, 1e-3]}`. The other arguments are those
    of `fit`; `out` is the folder that holds the runs, and `resume` continues all in such a folder.
    """
    given = sources.flatten({**sources.flatten(settings), **(overrides or {})})
    if (path := given.pop("resume", None)) is None:
        path = hosts.from_first(lambda: str(_create(points(grid or {}, given)).path))
        return _continue(RunFolder(Path(path)), {}, quiet)
    if grid:
        raise InputError("resume= continues a sweep as it was made, so no key can have several values.")
    return _continue(RunFolder(user_path(path)), given, quiet)


def _create(wanted: Sequence[Point]) -> RunFolder:
    """Check every point, then write all their folders, so that the sweep can be resumed from its first moment."""
    request_devices(max(_of_point(compose.devices_of, point) for point in wanted))
    configs = _distinct_configs(wanted)
    if out := configs[0].train.out:
        RunFolder(out).refuse_if_taken()
    place = out or Path("runs").absolute()
    jobs = _grouped(range(len(wanted)), [_shared(config, config.as_dict()) for config in configs])
    jobs = [part for job in jobs for part in _split_if_untraced(job, configs, place)]
    prepared = _prepare(wanted, configs, jobs, place)
    job_of = {at: number for number, job in enumerate(jobs) for at in job}
    root = RunFolder(out) if out else claim_default("sweep")
    runs = []
    with root.locked(), root.drafting() as draft:
        for at, point in enumerate(wanted):
            label = re.sub(r"[^A-Za-z0-9.=+-]+", "_", point.label)[:LONGEST_NAME]
            name = f"{at:0{len(str(len(wanted) - 1))}}_{label}".rstrip("._")
            (draft.path / name).mkdir()
            launch.create(RunFolder(draft.path / name), *prepared[at])
            runs.append({"folder": name, "label": point.label, "job": job_of[at]})
        write_json(draft.sweep, {"format": FORMAT, "runs": runs})
    return root


def _distinct_configs(wanted: Sequence[Point]) -> list[Config]:
    configs = [_of_point(compose.compose, point) for point in wanted]
    labels: dict[str, str] = {}
    for point, config in zip(wanted, configs, strict=True):
        content = json.dumps(config.as_dict())
        if content in labels:
            raise InputError(f"{labels[content]} and {point.label} are the same settings.")
        labels[content] = point.label
    return configs


def _prepare(
    wanted: Sequence[Point], configs: Sequence[Config], jobs: Sequence[list[int]], place: Path
) -> dict[int, tuple[Config, launch.Origin]]:
    """Each point's completed config. A swept key must have an effect in every job, and any other key in some."""
    swept = {key for key, value in wanted[0].values.items() if any(one.values.get(key) != value for one in wanted)}
    prepared: dict[int, tuple[Config, launch.Origin]] = {}
    unused = []
    for job in jobs:
        first = wanted[job[0]]
        try:
            chosen = unused_keys.chosen(first.values, configs[job[0]])
            completed, batches = launch.prepare([configs[at] for at in job], chosen, place, new=True)
            unused.append(unused_keys.find(chosen, completed[0].env, batches.algorithm))
            unused_keys.refuse({key: need for key, need in unused[-1].items() if key in swept})
            origin = launch.origin_of(completed[0], batches)
        except InputError as error:
            together = f" and {len(job) - 1} more in its program" if len(job) > 1 else ""
            raise InputError(f"{first.label}{together}: {error}") from None
        if isinstance(batches.algorithm.env, RunsOnHost):
            batches.algorithm.env.close()
        prepared |= {at: (config, origin) for at, config in zip(job, completed, strict=True)}
    unused_keys.refuse({key: need for key, need in unused[0].items() if all(key in own for own in unused)})
    return prepared


def _split_if_untraced(job: list[int], configs: Sequence[Config], place: Path) -> list[list[int]]:
    """A user's algorithm may read a swept key from its config, which would give every point the first one's value."""

    def programs(config: Config) -> list[str]:
        batches = launch.prepare([config], {}, place)[1]
        acting = EpisodeRunner(batches.algorithm.env, learned(batches.algorithm), 1, config.train.seeds)
        lowered = batches.lower_start(None), batches.lower_advance(), *acting.lower(batches.shapes.learner.params)
        return [program.as_text() for program in lowered]

    first = configs[job[0]]  # which differ in every key that the job sweeps
    last = configs[job[-1]]
    if len(job) == 1 or not first.algo.target or programs(first) == programs(last):
        return [job]
    logger.warning(
        "%s reads a swept key from its config and not from `hyper`, so each point is compiled by itself.",
        first.algo.label,
    )
    return [[at] for at in job]


def _of_point(read: Callable[[Values], T], point: Point) -> T:
    try:
        return read(point.values)
    except InputError as error:
        raise InputError(f"{point.label}: {error}" if point.label else str(error)) from None


def _shared(config: Config, values: Mapping[str, Any]) -> str:
    """What runs must agree on to share a program: all `values` but the sweepable ones."""
    free = {f"algo.{key}" for key in config.algo.settings.sweepable()}
    return json.dumps({key: "swept" if key in free else value for key, value in sources.flatten(values).items()})


def _grouped(items: Iterable[T], marks: Iterable[Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item, mark in zip(items, marks, strict=True):
        groups.setdefault(mark, []).append(item)
    return list(groups.values())


def _continue(root: RunFolder, given: Values, quiet: bool) -> list[Run]:
    """Train what is unfinished. A job that fails is named at the end, and the others go on."""
    if not root.sweep.is_file():
        root.read_config()  # which says what else it is
        raise InputError(f"{root.path} is not the folder of a sweep: it has no {root.sweep.name}.")
    display = launch.display_for(quiet)
    failures = []
    with launch.locked(root):
        listed = _read(root)
        configs = {folder: reopen(folder, given) for folder in listed}
        request_devices(max((config.train.devices for config in configs.values()), default=1))
        waiting = [folder for folder in listed if not _finished(folder, configs[folder])]
        # The files may have been edited, or one run resumed by itself, since the jobs were dealt.
        marks = [(listed[at][1], _shared(configs[at], at.read_config()), *at.checkpoints.steps()[:1]) for at in waiting]
        names = hosts.from_first(lambda: _grouped([folder.path.name for folder in waiting], marks))
        jobs = [[RunFolder(root.path / name) for name in job] for job in names]
        for number, job in enumerate(jobs, 1):
            display.say(f"Job {number} of {len(jobs)}: {'; '.join(listed[folder][0] for folder in job)}")
            try:
                _train({folder: listed[folder][0] for folder in job}, given, root, quiet)
            except OutOfStep:
                jobs += [[folder] for folder in job]
            except HostLost:
                raise
            except (RunError, TooLarge) as error:
                logger.warning("%s", error)
                failures += [listed[folder][0] for folder in job]
    _show(listed, display)
    if failures:
        raise RunError(f"These runs of the sweep in {root.path} failed, as said above: {'; '.join(failures)}.")
    display.say(f"The runs are in {root.path}. To compare them:\n  {root.report_command}")
    return [Run(folder.path) for folder in listed]


def _read(root: RunFolder) -> dict[RunFolder, tuple[str, int]]:
    """Each run that is still there, with its label and the number of its job."""
    try:
        runs = json.loads(root.sweep.read_text("utf-8-sig"))["runs"]
        listed = {RunFolder(root.path / Path(run["folder"]).name): (str(run["label"]), int(run["job"])) for run in runs}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root.sweep} is not as it was written ({error!r}). Resume its runs one by one.") from None
    for folder in [folder for folder in listed if not folder.path.exists()]:
        logger.warning("%s is gone, and is left out.", folder.path)
        del listed[folder]
    return listed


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


def _show(listed: Mapping[RunFolder, tuple[str, int]], display: Display) -> None:
    results = {}
    for folder, (label, _) in listed.items():
        if (summary := folder.read_summary()) and (measures := folder.read_measures()):
            results[label] = summary, measures["headline"][:2]
    if results:
        display.side_by_side(results)
