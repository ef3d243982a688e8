"""A study in the JSON that marl-eval reads."""

import statistics
from typing import Any

import numpy as np

from jaxmarl_lab.analysis.report.study import Study, Task, Trial


def as_marl_eval(study: Study) -> tuple[dict[str, Any], list[str]]:
    """The content, and notes on what had to be left out.

    That reader wants as many seeds and evaluations of every method, higher values to be better, and in one env the same
    methods and metric on every task.
    """
    usable = [(task, methods) for task in study.tasks if (methods := _finished(task))]
    if not usable:
        return {}, []
    groups = [trials for _, methods in usable for trials in methods.values()]
    seeds, points = min(map(len, groups)), statistics.median_high(len(one.steps) for each in groups for one in each)
    notes = [f"marl_eval.json holds the first {seeds} of each method's seeds, since its reader wants equal numbers."]
    content: dict[str, Any] = {}
    for task, methods in usable:
        alike = all(
            (set(theirs), other.metric) == (set(methods), task.metric)
            for other, theirs in usable
            if other.env == task.env
        )
        steps = np.linspace(0, min(trial.steps[-1] for trials in methods.values() for trial in trials), points).round()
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
    metric, curve = (
        "minus_" * task.lower_is_better + task.metric,
        np.interp(steps, trial.steps, task.sign * trial.curve),
    )
    entries = {f"step_{at}": {"step_count": int(step), metric: [float(curve[at])]} for at, step in enumerate(steps)}
    return entries | {"absolute_metrics": {metric: [task.sign * trial.final]}}
