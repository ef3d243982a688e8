"""Loading runs and results files: which are the same task, which the same method, and what to call each."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from envs_native.settings import InputError, user_path
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.reports.comparison import Method, Results, SeedResult, Task
from jaxmarl_lab.reports.folders import LoadedRun, read_run, run_folders
from jaxmarl_lab.reports.results_file import RunResult, Score, published_files, read_results
from jaxmarl_lab.storage.folder import RunFolder

MAX_RUNS = 5000
OF_THE_BUDGET = ("steps", "schedule_steps")  # which may differ from task to task within one method
LONGEST_VALUE = 40


def load_runs(
    paths: Sequence[Path], metric: str | None, checkpoint: str = "latest", baselines: Sequence[str] = ()
) -> Results:
    """`paths` are run folders, folders that hold some, or results files.

    Of `baselines`, those on the same tasks are added. Without a `metric`, each env's first headline is taken.
    """
    results = Results([], [], "best" if checkpoint == "best" else "last")
    results.runs = _read(paths, "runs", results.notes)
    if not results.runs:
        raise InputError("None of these runs has logged an evaluation yet.")
    runs = results.runs + [run for name in baselines for run in _baselines(name, results.runs, metric, results.notes)]
    labels = _task_labels([run.result for run in runs])
    members: dict[tuple[str, str], dict[str, list[RunResult]]] = {}
    for run, label in zip(runs, labels, strict=True):
        members.setdefault((run.result.algo, run.source), {}).setdefault(label, []).append(run.result)
    shown = {family: _method_keys(list(by_task.values())) for family, by_task in members.items()}
    tasks = dict[str, Task]()
    for run, label in zip(runs, labels, strict=True):
        own = run.result
        task = tasks.setdefault(label, _task(own, label, metric))
        if task.metric not in (known := own.metrics):
            hint = nearest(task.metric, known)
            raise InputError(f"{own.name} has no metric {task.metric!r}.{hint} It has {', '.join(known)}.")
        method = Method(own.algo, _keys_as_text(own.settings, shown[own.algo, run.source]), run.source)
        results.known[method.label] = method
        results.add(task, method.label, _seed_results(run, task, checkpoint, results.notes))
    results.tasks = list(tasks.values())
    results.terms = [
        note
        for task in tasks
        for note in _unequal_terms(task, [run for run, label in zip(runs, labels, strict=True) if label == task])
    ]
    return results


def _read(paths: Sequence[Path], key: str, notes: list[str]) -> list[LoadedRun]:
    files = dict.fromkeys(path.resolve() for path in paths if path.is_file())
    folders = dict.fromkeys(found.resolve() for path in paths if not path.is_file() for found in run_folders(path))
    stored = [LoadedRun(result) for path in files for result in read_results(path)]
    if not 0 < (count := len(folders) + len(stored)) <= MAX_RUNS:
        raise InputError(f"{key}= holds {count} runs, and should hold 1 to {MAX_RUNS}.")
    root = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    runs = []
    for folder in folders:
        name = str(folder.relative_to(root))
        if run := read_run(RunFolder(folder), name):
            runs.append(run)
        else:
            notes.append(f"{name} has logged nothing yet, and is left out.")
    return runs + stored


def _baselines(name: str, runs: Sequence[LoadedRun], metric: str | None, notes: list[str]) -> list[LoadedRun]:
    """Those under `name` that share a task with one of `runs`, and have its metric."""
    files = published_files(name)
    source = "published" if files else user_path(name).resolve().stem
    offered = _read(files or [user_path(name)], "baselines", notes)
    found = []
    matched = False
    for other in offered:
        partner = next((run.result for run in runs if same_task(run.result, other.result)), None)
        if partner is None:
            continue
        matched = True
        result = other.result.model_copy(update={"name": f"{other.result.name} ({source})"})
        if (wanted := metric or partner.headline[0]) in result.metrics:
            found.append(LoadedRun(result, other.folder, source))
        else:
            notes.append(f"{result.name} has no {wanted} for each seed, and is left out.")
    if not matched:
        tasks = dict.fromkeys(_task_labels([run.result for run in offered]))
        raise InputError(f"baselines={name} has none of these runs' tasks. It has: {'; '.join(tasks)}.")
    return found


def same_task(one: RunResult, other: RunResult) -> bool:
    return one.env == other.env and not any(key.startswith("env.") for key in _differing([one, other]))


def _task_labels(runs: Sequence[RunResult]) -> list[str]:
    """An env key that an algorithm's preset sets, such as how it observes, is part of the method, not of the task."""
    shown = {}
    for env in {run.env for run in runs}:
        alike = [run for run in runs if run.env == env]
        chosen = {key for run in alike for key in run.departures if key.startswith("env.")}
        chosen |= {"env.target", "env.problem"}
        shown[env] = [key for key in _differing(alike) if key in chosen]
    return [f"{run.env} {_keys_as_text(run.settings, shown[run.env])}".rstrip() for run in runs]


def _method_keys(by_task: Sequence[Sequence[RunResult]]) -> list[str]:
    """What one algorithm's labels show, on every task: keys that differ on one, or that a user set differently."""
    alike = [run for runs in by_task for run in runs]
    shown = {"algo.target"} | {key for run in alike for key in run.departures if key not in OF_THE_BUDGET}
    shown |= {key for runs in by_task for key in _differing(runs)}
    return [key for key in _differing(alike) if key in shown and not key.startswith("env.")]


def _unequal_terms(task: str, loaded: Sequence[LoadedRun]) -> Iterator[str]:
    runs = [run.result for run in loaded]
    if keys := [key for key in _differing(runs) if key.startswith("env.")]:
        yield f"On {task}, the algorithms' presets differ in {', '.join(keys)}. Set these yourself for equal terms."
    if len({run.steps for run in runs}) > 1:
        yield f"On {task}, the methods trained for different numbers of steps. Give steps= for equal terms."
    if len({run.episodes for run in runs} - {None}) > 1:
        yield f"On {task}, the final scores are from different numbers of test episodes."
    if len({len(run.result.seeds) for run in loaded if run.folder and not run.source}) > 1:
        yield f"On {task}, training time is that of all a run's seeds, and the runs have different numbers of them."


def _differing(runs: Sequence[RunResult]) -> list[str]:
    """A key that a results file lacks, as an older one will, counts as equal unless somebody chose it."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    chosen = {key for run in runs for key in run.departures}
    values = {key: {run.settings.get(key) for run in runs} for key in keys}
    return [key for key in keys if len(values[key] if key in chosen else values[key] - {None}) > 1]


def _keys_as_text(values: Mapping[str, str], keys: Iterable[str]) -> str:
    def short(value: str) -> str:
        digest = hashlib.blake2b(value.encode(), digest_size=2).hexdigest()
        return value if len(value) <= LONGEST_VALUE else f"...{value[8 - LONGEST_VALUE :]}#{digest}"

    return " ".join(f"{key.rpartition('.')[2]}={short(values[key])}" for key in keys if key in values)


def _task(run: RunResult, label: str, metric: str | None) -> Task:
    metric = metric or run.headline[0]
    return Task(run.settings.get("env.name", run.env), label, metric, metric in run.lower_is_better)


def _final_score(run: RunResult, metric: str, checkpoint: str, notes: list[str]) -> tuple[str, Score]:
    """Of the weights that were asked for, or else of the others; and which those are."""
    other = "best" if checkpoint == "latest" else "latest"
    scores = {"latest": run.latest.get(metric, Score()), "best": run.best.get(metric, Score())}
    if scores[checkpoint].per_seed or not scores[other].per_seed:
        return checkpoint, scores[checkpoint]
    weights = "best" if other == "best" else "last"
    notes.append(f"{run.name} holds only the figures of its {weights} weights, so it counts with those.")
    return other, scores[other]


def _seed_results(loaded: LoadedRun, task: Task, checkpoint: str, notes: list[str]) -> list[SeedResult]:
    run = loaded.result
    checkpoint, score = _final_score(run, task.metric, checkpoint, notes)
    played = loaded.episodes(checkpoint) if run.finished else {}
    all_steps = np.unique([step for curve in run.curves for step in curve["step"]])
    if not run.finished:
        reached = f"step {all_steps[-1]:,.0f} of {run.steps:,}"
        notes.append(f"{run.name} is unfinished, at {reached}. It is in the curves, and not in the final figures.")
    if run.on_training_data:
        notes.append(f"{run.name} has scores on training data.")
    notes += [f"{run.name}: {warning}" for warning in run.warnings]
    notes += [f"Seed {seed} of {run.name} diverged, and counts with its weights from before." for seed in run.diverged]
    for name, scores in run.baselines.items():
        if (level := scores.get(task.metric, Score()).mean) is not None:
            task.baselines.setdefault(name, level)
    finals = np.array(score.per_seed or [None] * len(run.seeds), float)
    timed = {step: seconds for own in run.curves for step, seconds in zip(own["step"], own.get("seconds", ()))}  # noqa: B905
    seeds = []
    for at, seed in enumerate(run.seeds):
        logged = run.curves[at] if run.curves and task.metric in run.curves[at] else {}
        steps, curve, seconds = (np.array(logged.get(key, ()), float) for key in ("step", task.metric, "seconds"))
        if seed in run.diverged and logged:  # it logs no more, and stays where its last good weights were
            later = np.unique(np.append(all_steps, run.steps))
            later = later[later > steps[-1]]
            steps = np.append(steps, later)
            curve = np.append(curve, np.full(len(later), curve[-1]))
            if len(seconds):
                seconds = np.maximum.accumulate([*seconds, *(timed.get(step) or 0.0 for step in later)])
        if loaded.source:  # its clock was another machine's
            seconds = np.empty(0)
        episodes = played[task.metric][played["seed"] == seed] if task.metric in played else np.empty(0)
        seeds.append(
            SeedResult(run.name, seed, steps, seconds, curve, finals[at], episodes, run.steps, score.shared_noise)
        )
    return seeds
