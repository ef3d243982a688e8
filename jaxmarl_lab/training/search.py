"""A search over settings with Optuna: its folder, its loop, its table and its best setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from envs_native.settings import InputError, require, user_path
from envs_native.tables.rows import as_text
from jaxmarl_lab.config import building, compose, fingerprints, sources, unused_keys
from jaxmarl_lab.config.schema import Config, SearchSettings
from jaxmarl_lab.config.sources import Values
from jaxmarl_lab.config.space import Interval, Space, corners, read_space
from jaxmarl_lab.config.validate import validate
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.registry import SECTIONS, nearest
from jaxmarl_lab.runs.run import Run
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.storage.files import write_text
from jaxmarl_lab.storage.folder import RunFolder, claim_default
from jaxmarl_lab.storage.logs import as_csv
from jaxmarl_lab.training import launch, slurm, sweep_folders
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.search_state import SearchState, Trial
from jaxmarl_lab.training.trials import Trials

MOST_SHOWN = 30


class SearchResult(NamedTuple):
    best: Run
    config: Path  # best.yaml, for `config=`
    trials: list[dict[str, Any]]  # the rows of trials.csv


def search(
    space: Mapping[str, Any] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> SearchResult:
    """Search for the setting with the best validation score, as `python -m jaxmarl_lab.train -m trials=N` does.

    `space` maps keys to lists, or to texts such as `"tag(log,interval(1e-4,1e-2))"`. The other arguments are `trials`
    and those of `fit`. `resume` continues a search, up to any larger number of `trials`. It needs the optuna extra.
    """
    require("optuna", "optuna", "A search")
    given = sources.flatten({**sources.flatten(settings), **(overrides or {})})
    if HERE.count > 1 or any(map(slurm.is_key, [*given, *(space or ())])):
        raise InputError("A search trains one trial after another in one process, so it takes no launcher or hosts.")
    for key in (space or {}).keys() & SearchSettings.model_fields.keys():
        raise InputError(f"{key} holds for the whole search, and takes one value.")
    options = validate(SearchSettings, given)
    if (path := given.pop("resume", None)) is None:
        fixed = {key: value for key, value in given.items() if key not in SearchSettings.model_fields}
        root = _create(read_space(space or {}), fixed, options)
    else:
        root = RunFolder(user_path(path))
        if not root.search.is_file():
            raise InputError(f"{root.path} is not the folder of a search: it has no {root.search.name}.")
        for key in {*given, *(space or ())} - {"trials"}:
            raise InputError(f"{key.removesuffix('.name')} cannot change when a search is resumed; only trials can.")
    with root.locked():
        return _continue(root, options.trials, quiet)


def _create(space: Space, fixed: Values, options: SearchSettings) -> RunFolder:
    """Check the space's corners as a sweep's points, and then write search.json."""
    if options.trials is None:
        raise InputError("Give trials=N, the number of settings to try.")
    points = list(corners(space, fixed))
    config = sweep_folders.check(points)[0]
    stored = sources.flatten(config.as_dict())
    for key, dimension in space.items():
        if isinstance(dimension, Interval) and not dimension.is_whole and isinstance(stored[key], int):
            raise InputError(f"{key} takes whole numbers. Write int(interval(LOW,HIGH)), or range(START,STOP,STEP).")
    env, env_part = building.build_env(config.env, {})
    spec = Evaluator(env, building.build_algorithm(config.algo, env, env_part.name)).spec
    getattr(env, "close", lambda: None)()
    metric = options.search_metric or spec.score
    if metric not in (known := list(dict.fromkeys([spec.score, *spec.headline, "return"]))):
        raise InputError(f"search_metric={metric} should be one of {', '.join(known)}.{nearest(metric, known)}")
    state = SearchState(
        space=space,
        fixed=_as_stored(config, compose.over_file(fixed).keys() - space.keys()),
        chosen=sorted(unused_keys.chosen(points[0].values, config)),
        metric=metric,
        lower_is_better=metric in spec.lower_is_better,
        seed=options.search_seed,
        random_trials=options.random_trials,
        wanted=options.trials,
    )
    root = RunFolder(config.train.out) if config.train.out else claim_default("search")
    with root.locked():
        root.refuse_if_taken()
        state.write(root.search)
    return root


def _as_stored(config: Config, keys: set[str]) -> Values:
    """The values of these keys with their types, and with paths that hold from any working folder."""
    return {key: value for key, value in sources.flatten(config.as_dict()).items() if key in keys}


def _continue(root: RunFolder, wanted: int | None, quiet: bool) -> SearchResult:
    state = SearchState.read(root.search)
    if wanted is not None and wanted < len(state.trials):
        raise InputError(f"trials={wanted} is the number in all, and this search has begun {len(state.trials)}.")
    points = list(corners(state.space, state.fixed))
    request_devices(*(compose.devices_of(point.values) for point in points))
    for point in points:  # a file or a class that has gone since is no fault of a trial
        compose.compose(point.values)
    state.wanted = wanted or state.wanted
    for earlier in state.trials:
        if earlier.state == "refused":  # perhaps for want of memory or disk space that is there now
            earlier.state = "running"
    state.write(root.search)
    display = launch.display_for(quiet)
    trials = Trials(root, state, quiet)
    while trial := _next(state):
        state.write(root.search)
        display.say(f"Trial {trial.number} ({trial.number + 1} of {state.wanted}): {_label(trial)}")
        state.trials[trial.number] = trials.run(trial)
        state.write(root.search)
        _write_results(root, state)
    _write_results(root, state)
    return _conclude(root, state, display)


def _next(state: SearchState) -> Trial | None:
    """One that was cut short, or else a new one, which is added to `state`."""
    if waiting := [trial for trial in state.trials if trial.state == "running"]:
        return waiting[0]
    trial = state.propose() if len(state.trials) < state.wanted else None
    state.trials += [trial] if trial else []
    return trial


def _label(trial: Trial) -> str:
    return " ".join(f"{key.removesuffix('.name')}={fingerprints.as_text(value)}" for key, value in trial.values.items())


def _row(trial: Trial, state: SearchState) -> dict[str, Any]:
    values = {key.removesuffix(".name"): value for key, value in trial.values.items()}
    return {"trial": trial.number, "state": trial.state, **values, f"validation_{state.metric}": trial.score}


def _cells(row: Mapping[str, Any], form: str) -> dict[str, str]:
    """The score is its last."""
    *others, (name, score) = row.items()
    return {key: fingerprints.as_text(value) for key, value in others} | {
        name: "" if score is None else f"{score:{form}}"
    }


def _write_results(root: RunFolder, state: SearchState) -> None:
    rows = [_cells(_row(trial, state), ".8g") for trial in state.trials]
    for row in rows:
        row |= {key: as_text(text) for key, text in row.items() if not text.lstrip("-")[:1].isdigit()}
    write_text(root.path / "trials.csv", as_csv(rows))
    best = state.ranked[0]
    if best.score is None:
        return
    values = state.fixed | best.values
    lists_every_key = not values.keys() <= {*state.chosen}  # as from a run's config.yaml, and it must be read like one
    nested: dict[str, Any] = {"format": state.format, "versions": {}} if lists_every_key else {}
    for key, value in _as_stored(compose.compose(values), set(values)).items():
        section, _, name = key.partition(".")
        (nested.setdefault(section, {}) if section in SECTIONS else nested)[name or key] = value
    heading = f"# The best of a search on the validation episodes: trial {best.number}.\n"
    write_text(root.path / "best.yaml", heading + yaml.safe_dump(nested, sort_keys=False, allow_unicode=True))


def _conclude(root: RunFolder, state: SearchState, display: Display) -> SearchResult:
    ranked = state.ranked
    rows = [_cells(_row(trial, state), ".5g") for trial in ranked[:MOST_SHOWN]]
    display.rows(list(rows[0]), [list(row.values()) for row in rows], 2)
    if len(ranked) < state.wanted:
        display.say(f"All {len(ranked)} settings have been tried.")
    if ranked[0].score is None:
        raise RunError(f"No trial in {root.path} has a score: each diverged or was refused, or has no {state.metric}.")
    config = root.path / "best.yaml"
    best = Run(root.path / ranked[0].folder)
    display.say(
        f"Each score is the mean over seeds of the last weights on the validation episodes; "
        f"{'lower' if state.lower_is_better else 'higher'} is better. All trials are in {root.path / 'trials.csv'}.\n"
        f"The best was chosen on these seeds, so report it from new ones:\n"
        f"  {root.train_command(f'config={config}', f'seed={best.seeds[-1] + 1}')}"
    )
    return SearchResult(best, config, [_row(trial, state) for trial in state.trials])
