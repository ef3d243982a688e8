"""From run folders to the entries of a results file."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_native import InputError
from jaxmarl_lab import registry
from jaxmarl_lab.analysis.statistics import mean_and_stderr, shared_noise
from jaxmarl_lab.config import building, compose, fingerprints, sources
from jaxmarl_lab.config.fingerprints import Checksums
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.reports.results_file import Curve, RunResult, Score
from jaxmarl_lab.storage.folder import RunFolder

OF_THE_METHOD = ("steps", "schedule_steps", "init")
LEFT_TO_THE_ENV = ("algo.rollout_steps", "0")  # a run stores what the learner made of it
DIGITS = 6  # of a curve in a results file


class LoadedRun(NamedTuple):
    result: RunResult
    folder: RunFolder | None = None  # None if it is from a results file
    source: str = ""  # of one of `baselines=`: what its methods are marked with

    def episodes(self, checkpoint: str) -> Mapping[str, np.ndarray]:
        """The table of its test episodes, if that is at hand."""
        return self.folder.read_log(self.folder.episodes[checkpoint].name) if self.folder else {}


def run_folders(path: Path, depth: int = 3) -> list[Path]:
    if (path / "config.yaml").is_file():
        return [path]
    inner = sorted(child for child in path.iterdir() if child.is_dir()) if path.is_dir() and depth else []
    found = [run for child in inner for run in run_folders(child, depth - 1)]
    if not found and depth == 3:
        reason = "it holds none either" if path.exists() else "it does not exist"
        raise InputError(f"{path} is not a run folder: {reason}.")
    return found


def read_run(folder: RunFolder, name: str) -> LoadedRun | None:
    """None if it has logged nothing yet."""
    config = compose.as_written(folder.read_config())
    logged = folder.read_log("metrics.csv")
    if not len(logged.get("step", ())):
        return None
    measures = folder.read_measures() or _measures(folder)
    summary = folder.read_summary()
    final = final_figures(summary) if summary and is_final(summary, config.train.steps) else {}
    seeds = final.pop("seeds", None) or np.unique(logged["seed"]).tolist()
    timing = folder.read_log("timing.csv")
    if absent := set(seeds) - set(logged["seed"].tolist()):
        raise InputError(f"{folder.path / 'metrics.csv'} has no row of seed {min(absent)}. Restore it.")
    linked = folder.links.read()
    result = RunResult(
        name=name,
        algo=config.algo.label,
        env=config.env.label,
        seeds=seeds,
        steps=config.train.steps,
        episodes=config.train.episodes,
        headline=measures["headline"],
        lower_is_better=measures["lower_is_better"],
        curves=[_curve(logged, timing, seed) for seed in seeds],
        settings=settings_of(config, linked),
        chosen=chosen_in(config, linked),
        **final,
    )
    return LoadedRun(result, folder)


def settings_of(config: Config, linked: Mapping[str, Checksums] | None = None) -> dict[str, str]:
    """As text. A file is known by its name and content, which for `linked` data are on record."""
    values = sources.flatten(config.as_dict())
    if config.train.horizon == config.train.steps:
        values["schedule_steps"] = None
    for section, part in (("algo", config.algo), ("env", config.env)):
        for key, files in fingerprints.of_inputs(part, linked).items():
            values[f"{section}.{key}"] = f"{files[0][0]}{'...' * (len(files) > 1)}#{fingerprints.digest(files)[:4]}"
    return {
        key: fingerprints.as_text(value)
        for key, value in values.items()
        if ("." in key or key in OF_THE_METHOD) and key not in fingerprints.without_effect(config)
    }


def chosen_in(config: Config, linked: Mapping[str, Checksums] | None = None) -> list[str]:
    """The settings that depart from the presets, be they for the env or for this very task."""
    values = sources.flatten(config.as_dict())
    names = {key: value for key, value in values.items() if key.endswith((".name", ".target"))}
    task = {key: value for key, value in values.items() if key.startswith("env.")}
    is_subclass = config.algo.name == registry.CUSTOM and config.algo.kind
    learner = registry.learner_of(config.algo.kind) if is_subclass else config.algo.name

    def presets(given: sources.Values) -> sources.Values:
        return sources.presets(learner, config.env.name, given | {"hardware": config.train.hardware})

    general = presets({"env.id": values.get("env.id")})
    for_task = {key: value for key, value in presets(task).items() if not key.startswith("env.")}
    usual = [
        settings_of(compose.as_written(own | names | {"hardware": "cpu"})) for own in (general, general | for_task)
    ]
    departures = [
        key for key, value in settings_of(config, linked).items() if all(own.get(key) != value for own in usual)
    ]
    return [key for key in departures if (key, usual[-1].get(key)) != LEFT_TO_THE_ENV]


def _measures(folder: RunFolder) -> dict[str, Any]:
    config = compose.check(folder.read_config())
    env = building.build_env(config.env, {})[0]
    spec = Evaluator(env, building.build_algorithm(config.algo, env, config.env.name)).spec
    return {"headline": spec.headline, "lower_is_better": spec.lower_is_better}


def final_figures(summary: Mapping[str, Any]) -> dict[str, Any]:
    def scores(figures: Mapping[str, Any]) -> dict[str, Score]:
        return {
            name: Score(**{key: value for key, value in figure.items() if key in Score.model_fields})
            for name, figure in figures.items()
        }

    return {
        "seeds": summary["seeds"],
        "env_steps": summary["timing"]["env_steps"],
        "latest": scores(summary.get("latest", {})),
        "best": scores(summary["metrics"]),
        "baselines": {name: scores(figures) for name, figures in summary["baselines"].items()},
        "diverged": [case["seed"] for case in summary["diverged"]],
        "on_training_data": summary.get("on_training_data", False),
        "warnings": summary.get("warnings", []),
    }


def _curve(logged: Mapping[str, np.ndarray], timing: Mapping[str, np.ndarray], seed: int) -> Curve:
    columns = {name: values[logged["seed"] == seed] for name, values in logged.items() if name != "seed"}
    if len(timing.get("step", ())):
        columns["seconds"] = np.interp(columns["step"], timing["step"], timing["train_seconds"])
    return {name: [_number(value) for value in values] for name, values in columns.items()}


def _number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def for_a_file(runs: Iterable[LoadedRun], metrics: Collection[str] = ()) -> list[RunResult]:
    """Finished run folders that differ only in their seeds become one entry, since their error is reckoned together.

    Curves keep the headline metrics, the return and `metrics`.
    """
    groups: list[list[LoadedRun]] = []
    alike: dict[str, list[list[LoadedRun]]] = {}
    for run in runs:
        own = run.result
        mark = repr((own.settings, own.episodes, list(own.latest), list(own.best)))
        others = alike.setdefault(mark, []) if run.folder and own.finished else []
        group = next((each for each in others if all({*own.seeds}.isdisjoint(one.result.seeds) for one in each)), None)
        if group is None:
            others.append(group := [])
            groups.append(group)
        group.append(run)
    return [_pooled(group, metrics) if group[0].folder else group[0].result for group in groups]


def _pooled(runs: Sequence[LoadedRun], metrics: Collection[str]) -> RunResult:
    results = [run.result for run in runs]
    first = results[0]
    kept = {"step", "seconds", "return", *first.headline, *metrics}
    return first.model_copy(
        update={
            "name": ", ".join(each.name for each in results),
            "seeds": [seed for each in results for seed in each.seeds],
            "env_steps": first.env_steps and max(each.env_steps or 0 for each in results),
            "latest": _pooled_scores(runs, "latest"),
            "best": _pooled_scores(runs, "best"),
            "curves": [_shortened(curve, kept) for each in results for curve in each.curves],
            "diverged": [seed for each in results for seed in each.diverged],
            "on_training_data": any(each.on_training_data for each in results),
            "warnings": list(dict.fromkeys(line for each in results for line in each.warnings)),
        }
    )


def _pooled_scores(runs: Sequence[LoadedRun], checkpoint: str) -> dict[str, Score]:
    scores: list[dict[str, Score]] = [getattr(run.result, checkpoint) for run in runs]
    if sum(len(run.result.seeds) for run in runs) == 1:  # whose error is over episodes
        return scores[0]
    tables = [run.episodes(checkpoint) for run in runs]
    pooled = {}
    for metric in scores[0]:
        per_seed = [value for own in scores for value in own[metric].per_seed]
        played = [
            table[metric][table["seed"] == seed]
            for run, table in zip(runs, tables, strict=True)
            for seed in run.result.seeds
            if metric in table
        ]
        noise = noise_of(played)
        mean, stderr = mean_and_stderr(np.array(per_seed, float))
        error = _number(np.hypot(stderr, noise))
        pooled[metric] = Score(mean=_number(mean), stderr=error, per_seed=per_seed, shared_noise=noise)
    return pooled


def noise_of(played: Sequence[np.ndarray]) -> float:
    """The `shared_noise` of seeds, on the test episodes that all of them have."""
    common = min(map(len, played), default=0)
    return shared_noise(np.array([values[:common] for values in played])) if common else 0.0


def _shortened(curve: Curve, kept: Collection[str]) -> Curve:
    return {
        name: values if name == "step" else [value and float(f"{value:.{DIGITS}g}") for value in values]
        for name, values in curve.items()
        if name in kept
    }
