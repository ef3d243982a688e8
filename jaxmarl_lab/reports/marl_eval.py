"""A study in the JSON that marl-eval reads."""

import statistics
from typing import Any

import numpy as np

from jaxmarl_lab.reports.study import Study, Task, Trial


def as_marl_eval(study: Study) -> tuple[dict[str, Any], list[str]]:
    """The content, and notes on what had to be left out.

    That reader wants as many seeds and evaluations of every method, higher values to be better, and in one env the same
    methods, metric and steps on every task.
    """
    usable = [(task, methods) for task in study.tasks if (methods := _finished(task))]
    if not usable:
        return {}, []
    groups = [trials for _, methods in usable for trials in methods.values()]
    seeds, points = min(map(len, groups)), statistics.median_high(len(one.steps) for each in groups for one in each)
    notes = [f"marl_eval.json holds the first {seeds} of each method's seeds, since its reader wants equal numbers."]
    content: dict[str, Any] = {}
    ends = {task.label: min(trial.steps[-1] for each in own.values() for trial in each) for task, own in usable}
    for task, methods in usable:
        alike = all(
            (set(theirs), other.metric, ends[other.label]) == (set(methods), task.metric, ends[task.label])
            for other, theirs in usable
            if other.env == task.env
        )
        steps = np.linspace(0, ends[task.label], points).round()
        if any(trial.steps[-1] > 1.05 * steps[-1] for trials in methods.values() for trial in trials):
            notes.append(
                f"In marl_eval.json, the curves of {task.label} end with the shortest, at step {steps[-1]:,.0f}."
            )
        content.setdefault(task.env if alike else task.label, {})[task.label] = {
            name.replace(",", ";"): {f"seed_{at}": _run(task, trial, steps) for at, trial in enumerate(trials[:seeds])}
            for name, trials in methods.items()
        }
    return content, notes[seeds == max(map(len, groups)) :]


def _finished(task: Task) -> dict[str, list[Trial]]:
    whole = {
        name: [trial for trial in trials if np.isfinite([trial.final, *trial.curve]).all()]
        for name, trials in task.methods.items()
    }
    return {name: trials for name, trials in whole.items() if trials}


def _run(task: Task, trial: Trial, steps: np.ndarray) -> dict[str, Any]:
    def values(value: float) -> dict[str, Any]:
        """The reader normalises only a metric that every env has, so each is also called `score`."""
        return {name: [float(task.sign * value)] for name in ("minus_" * task.lower_is_better + task.metric, "score")}

    entries = {f"step_{at}": values(value) for at, value in enumerate(np.interp(steps, trial.steps, trial.curve))}
    # The reader's axis has the mean gap between counts, from 0 on. A count of 0 would add a gap of nothing.
    for at in range(1, len(steps)):
        entries[f"step_{at}"]["step_count"] = int(steps[at])
    return entries | {"absolute_metrics": values(trial.final)}
