"""The folder of a sweep: ordinary runs, and sweep.json, which says which of them share a compiled program."""

import json
import logging
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from envs_native import InputError, hardware
from envs_native.capabilities import RunsOnHost
from jaxmarl_lab.config import compose, sources, unused_keys
from jaxmarl_lab.config.grid import Point
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, learned
from jaxmarl_lab.storage.files import write_json
from jaxmarl_lab.storage.folder import RunFolder, claim_default
from jaxmarl_lab.training import launch
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.slurm import Launcher
from jaxmarl_lab.trees import with_rows

LONGEST_NAME = 60
logger = logging.getLogger("jaxmarl_lab")

T = TypeVar("T")
Listed = dict[RunFolder, tuple[str, int]]
"""Runs of a sweep, each with its label and the number of its job."""


def create(wanted: Sequence[Point], launcher: Launcher | None) -> RunFolder:
    """Check every point, then write all their folders, so that the sweep can be resumed from its first moment."""
    request_devices(*(_of_point(compose.devices_of, point) for point in wanted))
    undecided = [launcher and _of_point(_keys_if_auto, point) for point in wanted]
    likely = {"hardware": "gpu" if launcher and launcher.settings.gpus else "cpu"}  # for the checks, until a job starts
    wanted = [
        point._replace(values=point.values | likely) if keys else point
        for point, keys in zip(wanted, undecided, strict=True)
    ]
    configs = _distinct_configs(wanted)
    if out := configs[0].train.out:
        RunFolder(out).refuse_if_taken()
    place = out or Path("runs").absolute()
    here = None if launcher else place  # a job judges the memory of its own node
    jobs = grouped(range(len(wanted)), [shared(config, config.as_dict()) for config in configs])
    jobs = [part for job in jobs for part in _split_if_untraced(job, configs, here)]
    if launcher:
        for config in configs:
            launcher.refuse_if_unusable(place, sources.flatten(config.as_dict()), len(jobs))
    prepared = _prepare(wanted, configs, jobs, here)
    job_of = {at: number for number, job in enumerate(jobs) for at in job}
    root = RunFolder(out) if out else claim_default("sweep")
    runs = []
    with root.locked(), root.drafting() as draft:
        for at, point in enumerate(wanted):
            label = re.sub(r"[^A-Za-z0-9.=+-]+", "_", point.label)[:LONGEST_NAME]
            name = f"{at:0{len(str(len(wanted) - 1))}}_{label}".rstrip("._")
            (draft.path / name).mkdir()
            launch.create(RunFolder(draft.path / name), *prepared[at])
            if undecided[at]:
                write_json(RunFolder(draft.path / name).undecided, undecided[at])
            runs.append({"folder": name, "label": point.label or configs[at].title, "job": job_of[at]})
        write_json(draft.sweep, {"format": FORMAT, "runs": runs})
    return root


def check(wanted: Sequence[Point]) -> list[Config]:
    """Refuse what `create` would of these points, but for their size, and write nothing."""
    request_devices(*(_of_point(compose.devices_of, point) for point in wanted))
    configs = [_of_point(compose.compose, point) for point in wanted]
    if out := configs[0].train.out:
        RunFolder(out).refuse_if_taken()
    _prepare(wanted, configs, grouped(range(len(wanted)), [shared(own, own.as_dict()) for own in configs]), None)
    return configs


def _keys_if_auto(values: Values) -> list[str]:
    """The keys that the user gave, if they leave the hardware to the device."""
    values = compose.over_file(values)
    return sorted(values) if values.get("hardware", "auto") == "auto" else []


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
    wanted: Sequence[Point], configs: Sequence[Config], jobs: Sequence[list[int]], place: Path | None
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


def reads_config(first: Config, other: Config, place: Path | None) -> bool:
    """A user's algorithm may read a traced key from its config. One program would then give both the first's value."""

    def programs(config: Config) -> list[str]:
        batches = launch.prepare([config], {}, place)[1]
        acting = EpisodeRunner(batches.algorithm.env, learned(batches.algorithm), 1)
        lowered = (
            batches.lower_start(None),
            batches.lower_advance(),
            *acting.lower(with_rows(batches.shapes.learner.params, 1)),
        )
        return [program.as_text() for program in lowered]

    return bool(first.algo.target) and programs(first) != programs(other)


def _split_if_untraced(job: list[int], configs: Sequence[Config], place: Path | None) -> list[list[int]]:
    first = configs[job[0]]  # which differ in every key that the job sweeps
    last = configs[job[-1]]
    if len(job) == 1 or not reads_config(first, last, place):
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


def shared(config: Config, values: Mapping[str, Any]) -> str:
    """What runs must agree on to share a program: all `values` but the sweepable ones."""
    free = {f"algo.{key}" for key in config.algo.settings.sweepable()}
    return json.dumps({key: "swept" if key in free else value for key, value in sources.flatten(values).items()})


def grouped(items: Iterable[T], marks: Iterable[Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item, mark in zip(items, marks, strict=True):
        groups.setdefault(mark, []).append(item)
    return list(groups.values())


def read(root: RunFolder) -> Listed:
    """The runs that are still there."""
    try:
        runs = json.loads(root.sweep.read_text("utf-8-sig"))["runs"]
        listed = {RunFolder(root.path / Path(run["folder"]).name): (str(run["label"]), int(run["job"])) for run in runs}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{root.sweep} is not as it was written ({error!r}). Resume its runs one by one.") from None
    for folder in [folder for folder in listed if not folder.path.exists()]:
        logger.warning("%s is gone, and is left out.", folder.path)
        del listed[folder]
    return listed


def settle_hardware(folder: RunFolder) -> None:
    """Resolve hardware=auto here, for a run that was made on another machine. The user's keys win over the presets."""
    if not folder.undecided.exists():
        return
    with folder.locked():
        stored = folder.read_config()
        begun = folder.checkpoints.folder.exists()  # it was resumed by itself, and so took its config.yaml as it stood
        if not begun and stored["hardware"] != hardware.of_device():
            named = json.loads(folder.undecided.read_text("utf-8"))
            chosen = {key: value for key, value in stored.items() if key in named or key.endswith((".name", ".target"))}
            (config,), _ = launch.prepare([compose.compose(chosen | {"hardware": "auto"})], chosen, None, new=True)
            folder.write_config(config)
        folder.undecided.unlink()
