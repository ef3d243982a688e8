"""The figures of an evaluation, in the shape that summary.json and `evaluate` share."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from envs_native.api import Env
from envs_native.capabilities import Warns
from jaxmarl_lab import keys
from jaxmarl_lab.analysis.ratings import score_interval
from jaxmarl_lab.analysis.statistics import crossed_mean_and_stderr, mean_and_stderr
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.schema import Part
from jaxmarl_lab.evaluation.episodes import DISTINCT, EpisodeRunner, Results
from jaxmarl_lab.storage.selection import Selection

Summary = dict[str, Any]


def summarise(
    results: Results,
    references: Mapping[str, EpisodeRunner],
    env: Env,
    env_part: Part,
    *,
    algo: str,
    actions: str,
    episode_seed: int,
    seeds: list[int],
    checkpoint: str | None = None,
    selection: Selection | None = None,
    timing: Mapping[str, float] | None = None,
    opponent: str | None = None,
    simulator: str | None = None,
    refine: int = 0,
    latest: Results | None = None,
    seen: Collection[str] = (),
) -> Summary:
    """Sum up `results`, and play the `references` on the same test episodes.

    `latest` are the results of the last weights, where `results` are those of the best. `seen` are the digests of the
    cases that trained or chose them.
    """
    episodes = next(iter(results.values())).shape[1]
    baselines = {
        name: runner.play(None, keys.TEST, episode_seed, episodes)
        for name, runner in references.items()
        if name != algo or refine
    }
    diverged = zip(seeds, selection.diverged_at.tolist(), strict=True) if selection else ()
    warnings = _warnings(env, results, seeds)
    if latest:
        warnings += [f"With the last weights: {line}" for line in _warnings(env, latest, seeds) if line not in warnings]
    return {
        "format": FORMAT,
        "algo": algo,
        "env": env_part.name,
        "simulator": simulator or env.spec.simulator,
        "seeds": seeds,
        "episodes": episodes,
        "checkpoint": checkpoint,
        "actions": actions,
        "stderr_over": "seeds and episodes" if len(seeds) > 1 else "episodes",
        "metrics": _figures(results, bool(opponent)),
        **({"best_step": selection.best_step.tolist()} if selection and checkpoint == "best" else {}),
        **({"latest": _figures(latest, bool(opponent))} if latest else {}),
        "on_training_data": bool(checkpoint) and _scores_training_data(env, seen),
        "baselines": {
            baseline: {name: _figure(values) for name, values in metrics_in(played).items()}
            for baseline, played in baselines.items()
        },
        "timing": dict(timing or {"compile_seconds": 0.0, "train_seconds": 0.0, "env_steps": 0}),
        "episode_seed": episode_seed,
        "env_settings": env_part.settings.model_dump(mode="json"),
        "diverged": [{"seed": seed, "step": step} for seed, step in diverged if step >= 0],
        **({"opponent": opponent} if opponent else {}),
        **({"about": env.spec.about} if env.spec.about else {}),
        **({"refine": refine} if refine else {}),
        **({"warnings": warnings} if warnings else {}),
    }


def seen_by_training(env: Env) -> set[str]:
    return env.case_digests(testing=False) if hasattr(env, "case_digests") else set()


def _scores_training_data(env: Env, seen: Collection[str]) -> bool:
    if hasattr(env, "case_digests"):
        return not env.case_digests(testing=True).isdisjoint(seen)
    return env.spec.tests_on_training_data


def is_final(summary: Summary, steps: int) -> bool:
    """The run has reached `steps`, or has no seed left to go on with."""
    return summary["timing"]["env_steps"] >= steps or len(summary["diverged"]) == len(summary["seeds"])


def _warnings(env: Env, results: Results, seeds: list[int]) -> list[str]:
    if not isinstance(env, Warns):
        return []
    means = {name: mean_and_stderr(values)[0] for name, values in results.items()}
    return [
        f"Seed {seed}: {warning}" if len(seeds) > 1 else warning
        for place, seed in enumerate(seeds)
        for warning in env.warnings({name: float(values[place]) for name, values in means.items()})
    ]


def metrics_in(results: Results) -> Results:
    """Without what only counts the distinct games."""
    return {name: values for name, values in results.items() if not name.startswith(DISTINCT)}


def _figures(results: Results, of_matches: bool) -> dict[str, Any]:
    figures: dict[str, Any] = {
        name: _figure(values) | {"per_seed": _per_seed(values)} for name, values in metrics_in(results).items()
    }
    for name, figure in figures.items():
        if of_matches and name.startswith("match_score"):
            if (shares := results.get(name.replace("match_score", DISTINCT))) is not None:
                figure["distinct_games"] = round(shares.sum())
            figure["interval"] = list(score_interval(results[name], figure.get("distinct_games")))
    return figures


def _figure(values: np.ndarray) -> dict[str, Any]:
    mean, stderr = crossed_mean_and_stderr(values)
    return {"mean": _number(mean), "stderr": _number(stderr)}


def _per_seed(values: np.ndarray) -> list[float | None]:
    return [_number(mean) for mean in mean_and_stderr(values)[0]]


def _number(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None
