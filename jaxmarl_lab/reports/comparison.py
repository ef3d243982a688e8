"""Runs sorted into tasks and methods, and the statistics that compare the methods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jaxmarl_lab.analysis.statistics import (
    Estimate,
    bootstrap,
    interquartile_mean,
    probability_of_improvement,
)
from jaxmarl_lab.reports.folders import LoadedRun, noise_of

ENOUGH_SEEDS = 5
MARK = "†"
FEW_SEEDS = f"{MARK} fewer than {ENOUGH_SEEDS} seeds"


def marked(text: str, too_few_seeds: bool) -> str:
    return f"{text} {MARK}" if too_few_seeds else text


class Method(NamedTuple):
    algo: str
    keys: str  # that tell it from the algorithm's other settings
    source: str  # of one of `baselines=`

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.algo, self.keys, self.source and f"({self.source})")))

    @property
    def family(self) -> str:
        """What all settings of its algorithm are called."""
        return self._replace(keys="").label


class SeedResult(NamedTuple):
    """One seed of one run, in the metric of its task. What a results file does not have is empty."""

    run: str
    seed: int
    steps: np.ndarray  # [evaluations]
    seconds: np.ndarray  # [evaluations] of training, for all the run's seeds together
    curve: np.ndarray  # [evaluations] on the validation episodes
    final: float  # on the test episodes; NaN if the run is unfinished
    episodes: np.ndarray  # [test episodes] the values behind it, if they are at hand
    budget: int  # the env steps that its run was given
    noise: float = 0.0  # that it shares with other seeds, from a results file


@dataclass
class Task:
    env: str
    label: str
    metric: str
    lower_is_better: bool
    methods: dict[str, list[SeedResult]] = field(default_factory=dict)
    baselines: dict[str, float] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def axis(self) -> str:
        return f"{self.metric} ({'lower' if self.lower_is_better else 'higher'} is better)"

    @property
    def finals(self) -> dict[str, np.ndarray]:
        """Of the methods that have any."""
        found = {name: np.array([result.final for result in seeds]) for name, seeds in self.methods.items()}
        return {name: values[np.isfinite(values)] for name, values in found.items() if np.isfinite(values).any()}

    @property
    def span(self) -> float:
        """From the worst seed's final to the best's."""
        return float(np.ptp(np.concatenate(list(self.finals.values())))) or 1.0

    def noise(self, method: str) -> float:
        """The standard error that a method's finals share, from the test episodes that all its seeds played."""
        seeds = self.methods[method]
        played = [result.episodes for result in seeds if len(result.episodes)]
        return max(noise_of(played), *(result.noise for result in seeds))

    def budgets(self, method: str) -> set[int]:
        return {result.budget for result in self.methods[method] if np.isfinite(result.final)}

    def normalised(self) -> dict[str, np.ndarray]:
        """The finals, from 0 for the task's worst seed to 1 for its best."""
        finals = {name: self.sign * values for name, values in self.finals.items()}
        every = np.concatenate(list(finals.values()))
        return {name: (values - every.min()) / self.span for name, values in finals.items()}


class Comparison(NamedTuple):
    """Of the methods in one task, or of those that are in all."""

    label: str
    axis: str
    sign: int
    scores: dict[str, list[np.ndarray]]  # by method, a stratum for each task
    noise: dict[str, list[float]]  # likewise, the standard error that the seeds share
    steps: dict[str, set[int]]  # that its runs were given
    iqm: dict[str, Estimate]
    improvement: dict[tuple[str, str], Estimate]  # the probability that a seed of the first beats one of the second

    def too_few_seeds(self, *methods: str) -> bool:
        return any(len(stratum) < ENOUGH_SEEDS for method in methods for stratum in self.scores[method])


@dataclass
class Results:
    tasks: list[Task]
    notes: list[str]
    weights: str = "last"  # whose final scores are compared
    runs: list[LoadedRun] = field(default_factory=list)  # all that were read, apart from `baselines=`
    terms: list[str] = field(default_factory=list)  # notes on what is unequal between them
    known: dict[str, Method] = field(default_factory=dict)  # by the labels that they were loaded with
    order: list[str] = field(default_factory=list)  # of all methods, if the user gave one
    colours: dict[str, str] = field(default_factory=dict)

    @property
    def methods(self) -> list[str]:
        return self.order or list(dict.fromkeys(name for task in self.tasks for name in task.methods))

    def add(self, task: Task, method: str, seeds: Iterable[SeedResult]) -> None:
        """Of one seed that is there twice, the longer run counts."""
        kept = {result.seed: result for result in task.methods.get(method, [])}
        repeated: dict[tuple[str, str], list[int]] = {}
        for result in seeds:
            if (other := kept.get(result.seed)) is not None:
                result, other = sorted(
                    (other, result), key=lambda one: (np.isnan(one.final), -one.steps.max(initial=0))
                )
                repeated.setdefault((result.run, other.run), []).append(result.seed)
            kept[result.seed] = result
        task.methods[method] = [kept[seed] for seed in sorted(kept)]
        for (counted, dropped), twice in repeated.items():
            listed = f"seed{'s' * (len(twice) > 1)} {', '.join(map(str, twice))}"
            self.notes.append(f"{counted} and {dropped} both hold {listed} of {method}. Only the first counts.")

    def note_small_samples(self) -> None:
        for task in self.tasks:
            counts = {name: len(values) for name, values in task.finals.items() if len(values) < ENOUGH_SEEDS}
            if counts:
                listed = "; ".join(f"{name} has {count}" for name, count in counts.items())
                self.notes.append(
                    f"{MARK} Too few seeds on {task.label}: {listed}. Below {ENOUGH_SEEDS} an interval is too narrow "
                    "to be trusted, and one seed gives none."
                )

    def comparisons(self) -> list[Comparison]:
        scored = [task for task in self.tasks if task.finals]
        found = [
            _compare(task.label, task.axis, task.sign, {name: [values] for name, values in task.finals.items()}, [task])
            for task in scored
        ]
        normalised = [task.normalised() for task in scored]
        common = {
            name: [each[name] for each in normalised]
            for name in self.methods
            if all(name in each for each in normalised)
        }
        if len(scored) > 1 and len(common) > 1:
            axis = "score from the worst seed (0) to the best (1)"
            found.append(_compare(f"all {len(scored)} tasks", axis, 1, common, scored))
        if self.order:
            return [each._replace(scores=self._ordered(each.scores)) for each in found]
        return found

    def _ordered(self, scores: Mapping[str, list[np.ndarray]]) -> dict[str, list[np.ndarray]]:
        return {name: scores[name] for name in self.order if name in scores}


def _compare(label: str, axis: str, sign: int, scores: Mapping[str, list[np.ndarray]], tasks: list[Task]) -> Comparison:
    """`scores` has a stratum for each of `tasks`, which is normalised if they are several."""
    noise = {name: [task.noise(name) / (task.span if len(tasks) > 1 else 1) for task in tasks] for name in scores}
    steps = {name: {budget for task in tasks for budget in task.budgets(name)} for name in scores}
    iqm = {name: bootstrap(interquartile_mean, strata, noise[name]) for name, strata in scores.items()}
    ranked = sorted(scores, key=lambda name: -sign * iqm[name].value)
    improvement = {}
    for one, other in combinations(ranked, 2):
        strata = [sign * side for pair in zip(scores[one], scores[other], strict=True) for side in pair]
        improvement[one, other] = bootstrap(probability_of_improvement, strata)
    return Comparison(label, axis, sign, {name: scores[name] for name in ranked}, noise, steps, iqm, improvement)
