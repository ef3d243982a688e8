"""How the tables of docs/results.md are set out, from the entries of their results files."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from jaxmarl_lab.reports.results_file import RunResult, Score

Cells = Mapping[tuple[str, str], RunResult]
"""By row and column."""
Rows = list[list[str]]
"""With the header first."""
Layout = Callable[[Cells], Rows]

QUALITY = ("pairs under 5 NM", "episodes with none", "the paper's count", "arrivals", "route deviation")
# Li et al. (2024), from its authors' plotting scripts: the conflicts of each variant with 30 aircraft,
PAPER = {"dgn": 12.88, "no_window": 15.02, "binary_graph": 28.67, "dqn": 23.91, "maddpg": 20.42}
# and by the number of aircraft those with no resolution, MADDPG, PPO, and DGN without its window.
PAPER_TRAFFIC = {
    "8": (2.2, 0.24, 0.61, 0.1),
    "15": (8.43, 3.47, 3.9, 2.15),
    "20": (14.56, 9.82, 8.27, 6.99),
    "25": (22.41, 12.67, 14.85, 8.83),
    "30": (34.07, 20.42, 18.85, 15.02),
    "35": (42.1, 29.16, 28.06, 19.97),
    "40": (57.77, 45.19, 41.91, 26.37),
    "50": (89.83, 65.0, 68.81, 44.84),
}


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else f"{value:{form}}"


def _with_error(score: Score, form: str) -> str:
    return " ± ".join(_shown(value, form) for value in (score.mean, score.stderr) if value is not None)


def _each_seed(score: Score, form: str) -> str:
    return ", ".join(_shown(value, form) for value in score.per_seed)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def by_task(metric: str, form: str, baselines: Sequence[str] = ()) -> Layout:
    """A row for each task and a column for each method: the last weights' mean, and in brackets each seed's."""

    def cell(run: RunResult | None) -> str:
        if run is None:
            return ""
        score = run.latest[metric]
        return _shown(score.mean, form) + f" ({_each_seed(score, form)})" * (len(run.seeds) > 1)

    def layout(cells: Cells) -> Rows:
        columns = _distinct(column for _, column in cells)
        rows = [["task", *(f"`{column}`" for column in columns), *baselines, "million steps"]]
        for row in _distinct(row for row, _ in cells):
            runs = [cells.get((row, column)) for column in columns]
            there = [run for run in runs if run]
            levels = [_shown(there[0].baselines[name][metric].mean, form) for name in baselines]
            steps = [f"{run.steps / 1e6:.3g}" for run in there]
            rows.append([row, *map(cell, runs), *levels, ", ".join(steps if len(set(steps)) > 1 else steps[:1])])
        return rows

    return layout


def best_weights(header: Sequence[str], metrics: Sequence[str]) -> Layout:
    """A line for each run, under the `header` of its column, any row, and `metrics`."""

    def layout(cells: Cells) -> Rows:
        lines = [
            [column, *filter(None, [row]), *(_with_error(run.best[name], ".3f") for name in metrics), _steps(run)]
            for (row, column), run in cells.items()
        ]
        return [[*header, "steps"], *lines]

    return layout


def _steps(run: RunResult) -> str:
    return _shown(run.env_steps, ",")


def games(cells: Cells) -> Rows:
    lines = [
        [env, algo, _each_seed(run.latest["return"], ".3g"), _each_seed(run.best["return"], ".3g")]
        for (env, algo), run in cells.items()
    ]
    return [["env", "algo", "last weights", "best weights"], *lines]


def navigation(cells: Cells) -> Rows:
    envs = _distinct(env for env, _ in cells)
    algos = _distinct(algo for _, algo in cells)
    lines = [
        [algo, *(_with_error(cells[env, algo].best["return"], ".1f") for env in envs), _steps(cells[envs[0], algo])]
        for algo in algos
    ]
    chance = [_with_error(cells[env, algos[0]].baselines["random"]["return"], ".1f") for env in envs]
    return [["algo", *(f"`env={env}`" for env in envs), f"steps on `{envs[0]}`"], *lines, ["random", *chance, ""]]


def safety(cells: Cells) -> Rows:
    def quality(scores: Mapping[str, Score]) -> list[str]:
        forms = {"conflict_free": ".1%", "conflicts": ".2f", "arrival_rate": ".2%", "route_deviation": "z.2%"}
        means = (_shown(scores[name].mean, form) for name, form in forms.items())
        return [_with_error(scores["conflict_pairs"], ".3f"), *means]

    rows = [["", *QUALITY, "pairs, best weights", "training s", "whole command s", "peak GB"]]
    for (seed, algo), run in cells.items():
        forms = {"train_seconds": ".1f", "wall_seconds": ".1f", "peak_gb": ".2f"}
        costs = [_shown(run.costs.get(name), form) for name, form in forms.items()]
        rows.append([f"{algo}, {seed}", *quality(run.latest), _shown(run.best["conflict_pairs"].mean, ".3f"), *costs])
    baselines = next(iter(cells.values())).baselines
    return rows + [[name, *quality(scores), "", "", "", ""] for name, scores in baselines.items()]


def ablations(keys: Mapping[str, str]) -> Layout:
    """`keys` are those of each variant."""

    def line(variant: str, run: RunResult) -> list[str]:
        score = run.best["conflicts"]
        over_seeds = math.sqrt(max(0.0, (score.stderr or 0.0) ** 2 - score.shared_noise**2))
        conflicts = f"{score.mean:.2f} ± {over_seeds:.2f}"
        arrivals = _shown(run.best["arrival_rate"].mean, ".2%")
        return [f"`{keys[variant]}`", conflicts, _each_seed(score, ".2f"), arrivals, _shown(PAPER.get(variant), "")]

    header = ["learner", "conflicts", "each seed", "arrivals", "paper"]
    return lambda cells: [header, *(line(variant, run) for (_, variant), run in cells.items())]


def traffic(cells: Cells) -> Rows:
    rows = [["aircraft", "dgn", "hold", "look_ahead", "paper: none", "paper: MADDPG", "paper: PPO", "paper: DGN"]]
    for (count, _), run in cells.items():
        ours = (_shown(scores["conflicts"].mean, ".2f") for scores in (run.best, *run.baselines.values()))
        rows.append([count, *ours, *map(str, PAPER_TRAFFIC[count])])
    return rows
