"""The table of every seed's agents with every other's, of one run or of several on one task."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native import Env, InputError
from envs_native.capabilities import Contest
from envs_native.tables.rows import as_text
from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.analysis.statistics import mean_and_stderr
from jaxmarl_lab.config import fingerprints
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.schema import Config, CrossPlaySettings
from jaxmarl_lab.evaluation.crossplay import Member, coupling, mixed_team
from jaxmarl_lab.evaluation.episodes import cases
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.registry import nearest
from jaxmarl_lab.runs.evaluations import make_room_for
from jaxmarl_lab.runs.seed_runner import SeedRunner, width_for
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.simulators import logged, simulator_session
from jaxmarl_lab.storage.files import replacing, write_json, write_text
from jaxmarl_lab.storage.logs import as_csv
from jaxmarl_lab.trees import Params, take

MAX_POLICIES = 64

CrossPlay = dict[str, Any]
"""In the shape of its JSON file."""


class Entrant(NamedTuple):
    """A run, with its algorithm built on the env that is played."""

    path: Path
    config: Config
    algorithm: Algorithm
    params: Params  # [seeds, ...]


def refuse_if_unfit(runs: Sequence[tuple[Path, Config]], env: Env) -> None:
    """What can be said before any weights are read."""
    (path, config), *others = runs
    if env.spec.num_teams > 1 or isinstance(env, Contest) or env.spec.num_agents < 2:
        raise InputError(f"Cross-play needs one team of two agents or more, which env={config.env.label} is not.")
    if len({place.resolve() for place, _ in runs}) < len(runs):
        raise InputError("A run is there twice among run= and partners=.")
    if not 2 <= (count := sum(own.train.seeds for _, own in runs)) <= MAX_POLICIES:
        raise InputError(f"Cross-play takes 2 to {MAX_POLICIES} seeds, from run= and partners=, and these are {count}.")
    task = fingerprints.of_training(config)
    for place, other in others:
        for key, text in fingerprints.of_training(other).items():
            if key.startswith("env.") and task.get(key) != text:
                name = key.removesuffix(".name")
                raise InputError(f"{place} is on another task than {path}: {name}={text}, not {task.get(key)}.")
        if other.env.label != config.env.label:
            raise InputError(f"{place} is on another task than {path}: {other.env.label}, not {config.env.label}.")


def cross_play(entrants: Sequence[Entrant], env: Env, options: CrossPlaySettings) -> CrossPlay:
    """Play all pairs on the test episodes, and write the files that `options` name."""
    of_row = _row_agents(options.row_agents, env.spec.num_agents)
    metric = options.metric or env.spec.headline[0]
    known = list(dict.fromkeys([*env.spec.headline, env.spec.score, "return", "length"]))
    if metric not in known:
        raise InputError(f"metric={metric} should be one of {', '.join(known)}.{nearest(metric, known)}")
    algorithms, members = _members(entrants, of_row)
    make_room_for(options.out, options.render)
    episodes = options.episodes or cases(env, True) or entrants[0].config.train.episodes
    count = len(members)
    rows = []
    with cache.cached(), simulator_session(env), logged(env):
        team = mixed_team(algorithms, of_row)
        runner = SeedRunner(env, Evaluator(env), team, episodes, width_for(env, count, count))
        columns = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
        for row in range(count):
            played = runner.play((take(columns, np.full(count, row)), columns), keys.TEST, options.seed, episodes)
            rows.append({name: mean_and_stderr(values) for name, values in played.items()})
    tables = {name: np.array([row[name] for row in rows]).swapaxes(0, 1) for name in rows[0]}
    names = _names(entrants)
    policies = [
        {"run": name, "algo": each.config.algo.label, "seed": seed}
        for name, each in zip(names, entrants, strict=True)
        for seed in each.config.train.seed_values
    ]
    found = {
        "format": FORMAT,
        "env": entrants[0].config.env.label,
        "checkpoint": options.checkpoint,
        "episodes": episodes,
        "episode_seed": options.seed,
        "row_agents": np.flatnonzero(of_row).tolist(),
        "metric": metric,
        "lower_is_better": metric in env.spec.lower_is_better,
        "policies": policies,
        "labels": [f"{own['run'] if names[1:] else 'seed'} {own['seed']}" for own in policies],
        "summary": list(_summary(tables[metric][0], np.array([own["run"] for own in policies]))),
        "metrics": {name: {"mean": _plain(mean), "stderr": _plain(error)} for name, (mean, error) in tables.items()},
    }
    _write(found, options)
    return found


def _row_agents(given: tuple[int, ...] | None, agents: int) -> np.ndarray:
    chosen = set(range(agents // 2) if given is None else given)
    if not chosen or not chosen < set(range(agents)):
        raise InputError(f"row_agents should list some of the agents 0 to {agents - 1}, and not all.")
    return np.isin(np.arange(agents), list(chosen))


def _members(entrants: Sequence[Entrant], of_row: np.ndarray) -> tuple[list[Algorithm], list[Member]]:
    """The algorithms that act differently, and each seed's weights. One of a user's may read any key as it acts."""

    def mark(entrant: Entrant) -> str:
        algo = entrant.config.algo
        return repr((algo.kind, algo.settings.model_dump(exclude=None if algo.target else algo.settings.sweepable())))

    kinds = {mark(entrant): entrant for entrant in entrants}
    fillers = {name: take(entrant.params, 0) for name, entrant in kinds.items()}
    for name, entrant in kinds.items():
        if reason := coupling(entrant.algorithm, fillers[name], of_row):
            raise InputError(f"algo={entrant.config.algo.label} in {entrant.path} cannot cross-play: {reason}.")
    members = [
        Member(np.int32(list(kinds).index(name)), tuple((fillers | {name: take(entrant.params, place)}).values()))
        for entrant, name in zip(entrants, map(mark, entrants), strict=True)
        for place in range(entrant.config.train.seeds)
    ]
    return [entrant.algorithm for entrant in kinds.values()], members


def _names(entrants: Sequence[Entrant]) -> list[str]:
    paths = [entrant.path.resolve() for entrant in entrants]
    root = os.path.commonpath([path.parent for path in paths])
    return [str(path.relative_to(root)) for path in paths]


def _summary(table: np.ndarray, runs: np.ndarray) -> Iterator[dict[str, Any]]:
    """Over the cells of each run's diagonal, of the rest of its block, and of the two blocks of each pair of runs."""
    diagonal = np.eye(len(runs), dtype=bool)
    for one, other in itertools.combinations_with_replacement(dict.fromkeys(runs.tolist()), 2):
        block = np.outer(runs == one, runs == other)
        for play, cells in (("self-play", block & diagonal), ("cross-play", (block | block.T) & ~diagonal)):
            if len(values := table[cells]):
                spread = values.std(ddof=1) if len(values) > 1 else np.nan
                figures = _plain(np.array([values.mean(), spread, values.min(), values.max()]))
                about = {"runs": list(dict.fromkeys((one, other))), "play": play, "pairs": len(values)}
                yield about | dict(zip(("mean", "std", "min", "max"), figures, strict=True))


def _plain(values: np.ndarray) -> Any:
    """Nested lists. JSON has no NaN."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _write(found: CrossPlay, options: CrossPlaySettings) -> None:
    if options.out and options.out.suffix.lower() == ".csv":
        write_text(options.out, as_csv(list(_pairs(found))))
    elif options.out:
        write_json(options.out, found)
    if options.render:
        from jaxmarl_lab.analysis.heat_map import draw_cross_play  # matplotlib would hold up every start

        with replacing(options.render) as draft:
            draw_cross_play(found, draft)


def _pairs(found: CrossPlay) -> Iterator[dict[str, Any]]:
    for (row, one), (column, other) in itertools.product(enumerate(found["policies"]), repeat=2):
        means = {name: table["mean"][row][column] for name, table in found["metrics"].items()}
        yield {
            "row_run": as_text(one["run"]),
            "row_seed": one["seed"],
            "column_run": as_text(other["run"]),
            "column_seed": other["seed"],
            **{as_text(name): math.nan if mean is None else mean for name, mean in means.items()},
        }
