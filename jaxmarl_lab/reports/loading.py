"""Loading run folders: which are the same task, which the same method, and what to call each."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native import InputError
from jaxmarl_lab import registry
from jaxmarl_lab.config import building, compose, fingerprints, sources
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.reports.comparison import Results, SeedResult, Task
from jaxmarl_lab.storage.folder import RunFolder

MAX_RUNS = 5000
MAX_METHODS = 40
MAX_TASKS = 60
OF_THE_METHOD = ("steps", "schedule_steps", "init")
OF_THE_BUDGET = ("steps", "schedule_steps")  # which may differ from env to env within one method
LONGEST_VALUE = 40


class LoadedRun(NamedTuple):
    folder: RunFolder
    config: Config
    values: dict[str, str]  # every setting that bears on the result
    chosen: set[str]  # those of them that depart from the presets


def load_runs(paths: Sequence[Path], metric: str | None, checkpoint: str = "latest") -> Results:
    """`paths` are run folders, or folders that hold some. Without a `metric`, each env's first headline is taken."""
    folders = list(dict.fromkeys(found.resolve() for path in paths for found in _run_folders(path)))
    if not 0 < len(folders) <= MAX_RUNS:
        raise InputError(f"runs= holds {len(folders)} runs, and should hold 1 to {MAX_RUNS}.")
    runs = [_open(RunFolder(folder)) for folder in folders]
    tasks = dict[str, Task]()
    results = Results([], [], "best" if checkpoint == "best" else "last")
    algos = {run.config.algo.label for run in runs}
    shown = {algo: _method_keys([run for run in runs if run.config.algo.label == algo]) for algo in algos}
    members: dict[str, list[LoadedRun]] = {}
    root = os.path.commonpath([folder.parent for folder in folders])
    for run in runs:
        name = str(run.folder.path.relative_to(root))
        logged = run.folder.read_log("metrics.csv")
        if not len(logged.get("step", ())):
            results.notes.append(f"{name} has logged nothing yet, and is left out.")
            continue
        label = _task_label(run, runs)
        method = _label(run.config.algo.label, run.values, shown[run.config.algo.label])
        if label not in tasks:
            tasks[label] = _task(run, label, metric)
        known = [key for key in logged if key not in ("seed", "step")]
        if (wanted := tasks[label].metric) not in known:
            raise InputError(f"{name} has no metric {wanted!r}.{nearest(wanted, known)} It has {', '.join(known)}.")
        members.setdefault(label, []).append(run)
        results.add(tasks[label], method, _seed_results(run, name, logged, tasks[label], checkpoint, results.notes))
    results.tasks = list(tasks.values())
    if not tasks:
        raise InputError("None of these runs has logged an evaluation yet.")
    if len(tasks) > MAX_TASKS or len(results.methods) > MAX_METHODS:
        raise InputError(
            f"These runs make {len(results.methods)} methods on {len(tasks)} tasks, and a report may compare "
            f"{MAX_METHODS} on {MAX_TASKS}. Name fewer."
        )
    results.note_small_samples()
    results.notes += [note for label, own in members.items() for note in _unequal_terms(label, own)]
    return results


def _run_folders(path: Path, depth: int = 3) -> list[Path]:
    if (path / "config.yaml").is_file():
        return [path]
    inner = sorted(child for child in path.iterdir() if child.is_dir()) if path.is_dir() and depth else []
    found = [run for child in inner for run in _run_folders(child, depth - 1)]
    if not found and depth == 3:
        reason = "it holds none either" if path.exists() else "it does not exist"
        raise InputError(f"{path} is not a run folder: {reason}.")
    return found


def _open(folder: RunFolder) -> LoadedRun:
    config = compose.as_written(folder.read_config())
    values = _settings(config)
    preset = sources.flatten(config.as_dict())
    names = {key: value for key, value in preset.items() if key.endswith((".name", ".target"))}
    task = {"env.id": preset.get("env.id"), "hardware": config.train.hardware}
    is_subclass = config.algo.name == registry.CUSTOM and config.algo.kind
    learner = registry.learner_of(config.algo.kind) if is_subclass else config.algo.name
    usual = _settings(compose.as_written(sources.presets(learner, config.env.name, task) | names | {"hardware": "cpu"}))
    return LoadedRun(folder, config, values, {key for key, value in values.items() if usual.get(key) != value})


def _settings(config: Config) -> dict[str, str]:
    """As text. A file is known by its name and content, since each run has its own copy."""
    values = sources.flatten(config.as_dict())
    if config.train.horizon == config.train.steps:
        values["schedule_steps"] = None
    for section, part in (("algo", config.algo), ("env", config.env)):
        for key, files in part.settings.inputs().items():
            values[f"{section}.{key}"] = f"{files[0].name}{'...' * (len(files) > 1)}#{fingerprints.digest(files)[:4]}"
    return {
        key: fingerprints.as_text(value)
        for key, value in values.items()
        if ("." in key or key in OF_THE_METHOD) and key not in fingerprints.without_effect(config)
    }


def _task_label(run: LoadedRun, runs: Iterable[LoadedRun]) -> str:
    """An env key that an algorithm's preset sets, such as how it observes, is part of the method, not of the task."""
    env = run.config.env.label
    alike = [other for other in runs if other.config.env.label == env]
    chosen = {"env.target"} | {key for other in alike for key in other.chosen if key.startswith("env.")}
    return _label(env, run.values, [key for key in _differing(alike) if key in chosen])


def _method_keys(alike: Sequence[LoadedRun]) -> list[str]:
    """What one algorithm's labels show, on every env: keys that differ on one env, or that a user set differently."""
    shown = {"algo.target"} | {key for other in alike for key in other.chosen if key not in OF_THE_BUDGET}
    for env in {other.config.env.label for other in alike}:
        shown |= set(_differing([other for other in alike if other.config.env.label == env]))
    return [key for key in _differing(alike) if key in shown and not key.startswith("env.")]


def _unequal_terms(task: str, runs: Sequence[LoadedRun]) -> Iterator[str]:
    if keys := [key for key in _differing(runs) if key.startswith("env.")]:
        yield f"On {task}, the algorithms' presets differ in {', '.join(keys)}. Set these yourself for equal terms."
    if len({run.config.train.steps for run in runs}) > 1:
        yield f"On {task}, the methods trained for different numbers of steps. Give steps= for equal terms."
    if len({run.config.train.episodes for run in runs}) > 1:
        yield f"On {task}, the final scores are from different numbers of test episodes."
    if len({run.config.train.seeds for run in runs}) > 1:
        yield f"On {task}, training time is that of all a run's seeds, and the runs have different numbers of them."


def _differing(runs: Sequence[LoadedRun]) -> list[str]:
    keys = dict.fromkeys(key for run in runs for key in run.values)
    return [key for key in keys if len({run.values.get(key) for run in runs}) > 1]


def _label(name: str, values: Mapping[str, str], keys: Iterable[str]) -> str:
    def short(value: str) -> str:
        digest = hashlib.blake2b(value.encode(), digest_size=2).hexdigest()
        return value if len(value) <= LONGEST_VALUE else f"...{value[8 - LONGEST_VALUE :]}#{digest}"

    return " ".join([name, *(f"{key.rpartition('.')[2]}={short(values[key])}" for key in keys if key in values)])


def _task(run: LoadedRun, label: str, metric: str | None) -> Task:
    measures = run.folder.read_measures()
    if measures is None:
        config = compose.check(run.folder.read_config())
        env = building.build_env(config.env, {})[0]
        spec = Evaluator(env, building.build_algorithm(config.algo, env, config.env.name)).spec
        measures = {"headline": spec.headline, "lower_is_better": spec.lower_is_better}
    metric = metric or measures["headline"][0]
    return Task(run.config.env.name, label, metric, metric in measures["lower_is_better"])


def _seed_results(
    run: LoadedRun, name: str, logged: Mapping[str, np.ndarray], task: Task, checkpoint: str, notes: list[str]
) -> list[SeedResult]:
    train = run.config.train
    summary = run.folder.read_summary()
    finals: dict[int, float | None] = {}
    played: Mapping[str, np.ndarray] = {}
    if summary and is_final(summary, train.steps):
        if checkpoint == "latest" and "latest" not in summary:
            notes.append(f"{name} holds only the figures of its best weights, so it counts with those.")
            checkpoint = "best"
        if summary.get("on_training_data"):
            notes.append(f"{name} has scores on training data.")
        scores = summary["latest" if checkpoint == "latest" else "metrics"][task.metric]["per_seed"]
        finals = dict(zip(summary["seeds"], scores, strict=True))
        played = run.folder.read_log(run.folder.episodes[checkpoint].name)
        levels = {baseline: figures[task.metric]["mean"] for baseline, figures in summary["baselines"].items()}
        task.baselines = {baseline: level for baseline, level in levels.items() if level is not None} | task.baselines
        notes += [f"{name}: {warning}" for warning in summary.get("warnings", ())]
        notes += [
            f"Seed {case['seed']} of {name} diverged, and counts with its weights from before."
            for case in summary["diverged"]
        ]
    else:
        reached = f"step {logged['step'].max():,} of {train.steps:,}"
        notes.append(f"{name} is unfinished, at {reached}. It is in the curves, and not in the final figures.")
    diverged = {case["seed"] for case in summary["diverged"]} if summary and finals else set()
    timing = run.folder.read_log("timing.csv")
    seeds = []
    for seed in np.unique(logged["seed"]).tolist():
        steps, curve = (logged[column][logged["seed"] == seed] for column in ("step", task.metric))
        if seed in diverged:  # it logs no more, and stays where its last good weights were
            later = np.unique(np.append(logged["step"], train.steps))
            later = later[later > steps[-1]]
            steps = np.append(steps, later)
            curve = np.append(curve, np.full(len(later), curve[-1]))
        seconds = np.zeros(len(steps))
        if len(timing.get("step", ())):
            seconds = np.interp(steps, timing["step"], timing["train_seconds"])
        final = np.nan if (score := finals.get(seed)) is None else score
        episodes = played[task.metric][played["seed"] == seed] if task.metric in played else np.empty(0)
        seeds.append(SeedResult(name, seed, steps, seconds, curve, final, episodes, train.steps))
    return seeds
