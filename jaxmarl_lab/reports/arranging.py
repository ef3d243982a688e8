"""Which of each algorithm's settings a report keeps, and the names, order and colours of its methods."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import is_color_like

from envs_native import InputError
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.reports.comparison import Results, SeedResult, Task

MAX_METHODS = 40
MAX_TASKS = 60


def keep_best(results: Results) -> None:
    """On each task keep an algorithm's setting with the best validation score, under the algorithm's name alone."""
    for task in results.tasks:
        families: dict[str, list[str]] = {}
        for label in task.methods:
            plain = results.known[label]._replace(keys="")
            results.known[plain.label] = plain
            families.setdefault(plain.label, []).append(label)
        kept: dict[str, list[SeedResult]] = {}
        for family, labels in families.items():
            rivals = [label for label in labels if label in task.finals] or labels
            if rivals[1:] and not all(len(seed.curve) for label in rivals for seed in task.methods[label]):
                results.notes.append(f"On {task.label}, {family} has no validation scores to choose by.")
                kept |= {label: task.methods[label] for label in labels}
                continue
            best = max(rivals, key=lambda label: _validation_score(task, task.methods[label], results.weights))
            kept[family] = task.methods[best]
            if labels[1:]:
                choice = f"the best of {len(rivals)} settings on the validation episodes"
                results.notes.append(f"On {task.label}, {family} is {best}: {choice}.")
        task.methods = kept


def _validation_score(task: Task, seeds: Sequence[SeedResult], weights: str) -> float:
    """The mean over seeds at the last evaluation, or at the best after the first. Higher is better."""
    signed = [np.nan_to_num(task.sign * seed.curve, nan=-np.inf) for seed in seeds if len(seed.curve)]
    scores = [curve[1:].max(initial=curve[-1]) if weights == "best" else curve[-1] for curve in signed]
    return float(np.mean(scores)) if scores else -np.inf


def arrange(results: Results, names: Mapping[str, str], order: Sequence[str], colours: Mapping[str, str]) -> None:
    """A method is called by its label, by its algorithm, which means all its settings, or by the new name of either."""
    methods = results.methods
    tasks = [task.label for task in results.tasks]
    if len(tasks) > MAX_TASKS or len(methods) > MAX_METHODS:
        raise InputError(
            f"These runs make {len(methods)} methods on {len(tasks)} tasks, and a report may compare "
            f"{MAX_METHODS} on {MAX_TASKS}. Name fewer, or give keep=best."
        )
    shown = {}
    for label in methods:
        method = results.known[label]
        of_family = f"{names[method.family]} {method.keys}".rstrip() if method.family in names else label
        shown[label] = names.get(label, of_family)

    def meant(key: str, word: str) -> list[str]:
        families = {label: results.known[label].family for label in methods}
        found = [label for label, own in families.items() if word in (label, shown[label], own, names.get(own))]
        if not found:
            hint = nearest(word, methods)
            raise InputError(f"{key}= names {word!r}, which is no method here.{hint} They are: {'; '.join(methods)}.")
        return found

    for word in names.keys() - {*tasks}:
        meant("names", word)
    for kind, labels in (("methods", shown.values()), ("tasks", [names.get(task, task) for task in tasks])):
        if twice := [name for name, count in Counter(labels).items() if count > 1]:
            raise InputError(f"names= gives two {kind} the name {twice[0]!r}.")
    for word, colour in colours.items():
        if not is_color_like(colour):
            raise InputError(f"colours= has {colour!r}, which is no colour. Give a name such as red, or #0072b2.")
        results.colours |= {shown[label]: colour for label in meant("colours", word)}
    ranked = list(dict.fromkeys([*(label for word in order for label in meant("order", word)), *methods]))
    results.order = [shown[label] for label in ranked] if order else []
    for task in results.tasks:
        task.label = names.get(task.label, task.label)
        task.methods = {shown[label]: task.methods[label] for label in ranked if label in task.methods}
