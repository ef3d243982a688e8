"""The results in the JSON that marl-eval reads."""

import statistics

import numpy as np

from jaxmarl_lab.reports.comparison import Results, SeedResult, Task

Entry = dict[str, list[float] | int]


def as_marl_eval(results: Results) -> tuple[dict[str, dict[str, object]], list[str]]:
    """The content, and notes on what had to be left out.

    That reader wants as many seeds and evaluations of every method, higher values to be better, and in one env the same
    methods, metric and steps on every task.
    """
    usable = [(task, methods) for task in results.tasks if (methods := _finished(task))]
    if not usable:
        return {}, []
    groups = [seeds for _, methods in usable for seeds in methods.values()]
    count = min(map(len, groups))
    points = statistics.median_high(len(one.steps) for each in groups for one in each)
    notes = []
    if count < max(map(len, groups)):
        notes += [f"marl_eval.json holds the first {count} of each method's seeds, as its reader wants equal numbers."]
    content: dict[str, dict[str, object]] = {}
    ends = {task.label: min(result.steps[-1] for each in own.values() for result in each) for task, own in usable}
    for task, methods in usable:
        alike = all(
            (set(theirs), other.metric, ends[other.label]) == (set(methods), task.metric, ends[task.label])
            for other, theirs in usable
            if other.env == task.env
        )
        steps = np.linspace(0, ends[task.label], points).round()
        if any(result.steps[-1] > 1.05 * steps[-1] for seeds in methods.values() for result in seeds):
            notes.append(
                f"In marl_eval.json, the curves of {task.label} end with the shortest, at step {steps[-1]:,.0f}."
            )
        content.setdefault(task.env if alike else task.label, {})[task.label] = {
            name.replace(",", ";"): {f"seed_{at}": _run(task, result, steps) for at, result in enumerate(seeds[:count])}
            for name, seeds in methods.items()
        }
    return content, notes


def _finished(task: Task) -> dict[str, list[SeedResult]]:
    whole = {
        name: [result for result in seeds if len(result.curve) and np.isfinite([result.final, *result.curve]).all()]
        for name, seeds in task.methods.items()
    }
    return {name: seeds for name, seeds in whole.items() if seeds}


def _run(task: Task, result: SeedResult, steps: np.ndarray) -> dict[str, Entry]:
    def values(value: float) -> Entry:
        """The reader normalises only a metric that every env has, so each is also called `score`."""
        metric = f"minus_{task.metric}" if task.lower_is_better else task.metric
        return {name: [float(task.sign * value)] for name in (metric, "score")}

    entries = {f"step_{at}": values(value) for at, value in enumerate(np.interp(steps, result.steps, result.curve))}
    # The reader's axis has the mean gap between counts, from 0 on. A count of 0 would add a gap of nothing.
    for at in range(1, len(steps)):
        entries[f"step_{at}"]["step_count"] = int(steps[at])
    return entries | {"absolute_metrics": values(result.final)}
