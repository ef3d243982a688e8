"""The airspace: default DGN runs beyond their own test, beside `hold` and MVP.

twin      every seed in the twin, on other densities and shapes
bluesky   seed 0 in BlueSky, on the default traffic
files     every seed in BlueSky, on each of --scenarios, at each of --densities, beside the best of three MVPs
day       seed 0 in the twin, on a generated day of 5,000 flights, with its time and memory
mvp       the settings of MVP that lose separation least for their extra distance, in the twin
fidelity  the twin against BlueSky after ten minutes of equal random actions

It uses the runs of `python -m benchmarks.results dgn`, and trains those that --out lacks.
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_lab
from benchmarks import results
from benchmarks.common import Figures, parser, peak_bytes, print_table
from benchmarks.tables import TABLES
from envs_native.airspace.config import MVP_KEYS
from envs_native.airspace.geometry import ALERT
from jaxmarl_lab import keys
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, baseline_named, learned
from jaxmarl_lab.runtime import cache
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.trees import take

TRAFFIC: dict[str, dict[str, Any]] = {
    "100 aircraft": {"num_aircraft": 100},
    "a circle of 30": {"layout": "circle"},
    "walls": {"layout": "wall"},
    "crossing streams": {"layout": "crossing"},
    "merging streams": {"layout": "merge"},
    "100 on 4 levels, ±50 kt, wind": {"num_aircraft": 100, "levels": 4, "speed_spread": 50, "wind": 80},
}
MVP_SETTINGS = [
    (5, 1.05, 5),
    (5, 1.05, 2),
    (5.25, 1.05, 2),
    (5, 1.2, 2),
    (5.5, 1.05, 1.5),
    (5.5, 1.05, 2),
    (6, 1.05, 2),
    (7, 1.05, 2),
]
MVP_RIVALS = [(5.5, 1.05, 2), (5, 1.05, 2), (5, 1.05, 5)]  # our default, one between, and BlueSky's
TUNING_SEED = 100
FORMS = {
    "conflict_pairs": ".3f",
    "route_deviation": "z.2%",
    "arrival_rate": ".2%",
    "manoeuvres": ".1f",
    "delay": "z.0f",
}
HEADER = ["pairs", "extra distance", "arrivals", "manoeuvres a flight", "delay, s"]


def _runs(options: argparse.Namespace, count: int) -> list[jaxmarl_lab.Run]:
    folders = [run for cell in TABLES["dgn"].cells[:count] for run in results.runs_of("dgn", cell, options.out)]
    for folder, arguments in folders:
        results.finish(folder, arguments, timed=True)
    return [jaxmarl_lab.load(folder.path) for folder, _ in folders]


def _evaluated(run: jaxmarl_lab.Run, episodes: int | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The figures of its last weights as `dgn`, and those of each baseline."""
    overrides = {f"env.{key}": value for key, value in settings.items()}
    summary = run.evaluate(checkpoint="latest", episodes=episodes, overrides=overrides)
    return {"dgn": summary["metrics"], **summary["baselines"]}


def _played(actor: str | Sequence[jaxmarl_lab.Run], episodes: int, seed: int = 0, **settings: Any) -> list[Figures]:
    """The means of a baseline, or of each run's last weights, on the episodes that `evaluate` has."""
    env = jaxmarl_lab.make_env("airspace", **settings)
    if isinstance(actor, str):
        controller, weights = baseline_named(env, actor), [None]
    else:
        policies = [run.policy(checkpoint="latest", env=env) for run in actor]
        controller, weights = learned(policies[0].algorithm), [take(policy.params, None) for policy in policies]
    runner = EpisodeRunner(env, controller, episodes)
    with cache.cached(), simulator_session(env):
        played = [runner.play(own, keys.TEST, seed, episodes) for own in weights]
    return [{name: {"mean": np.nanmean(own[name])} for name in (*FORMS, "entry_pairs")} for own in played]


def _mvp_keys(values: Sequence[float]) -> dict[str, Any]:
    return dict(zip(MVP_KEYS, values, strict=True))


def _cells(figures: Mapping[str, Any]) -> list[str]:
    return [f"{figures[name]['mean']:{form}}" for name, form in FORMS.items()]


def _print_figures(found: Mapping[str, Any]) -> None:
    print_table(["", *HEADER], [[f"`{name}`", *_cells(figures)] for name, figures in found.items()])


def _pairs_and_distance(each: Sequence[Figures], form: str) -> str:
    pairs = ", ".join(f"{own['conflict_pairs']['mean']:{form}}" for own in each)
    return f"{pairs} ({np.mean([own['route_deviation']['mean'] for own in each]):z.1%})"


def twin(options: argparse.Namespace) -> None:
    actors = _runs(options, options.seeds), "mvp", "hold"
    rows = [
        [name, *(_pairs_and_distance(_played(actor, 64, **settings), ".2f") for actor in actors)]
        for name, settings in TRAFFIC.items()
    ]
    print_table(["traffic", "`dgn`, each seed", "`mvp`", "`hold`"], rows)


def bluesky(options: argparse.Namespace) -> None:
    _print_figures(_evaluated(_runs(options, 1)[0], 100, {"simulator": "bluesky"}))


def files(options: argparse.Namespace) -> None:
    runs = _runs(options, options.seeds)
    rows = []
    for path, density in product(options.scenarios, options.densities):
        play = partial(_played, episodes=1, simulator="bluesky", scenario=path, density=density)
        ours = play(runs)
        rivals = {own: play("mvp", **_mvp_keys(own))[0] for own in MVP_RIVALS}
        best = min(rivals, key=lambda own: [rivals[own][name]["mean"] for name in FORMS])
        cells = [_pairs_and_distance(own, ".0f") for own in (ours, [rivals[best]], play("hold"))]
        rows.append(
            [f"{path.name}{f' × {density:g}' * (density > 1)}", *cells, f"{ours[0]['entry_pairs']['mean']:.0f}", best]
        )
    print_table(["traffic", "`dgn`, each seed", "`mvp`", "`hold`", "of seed 0's, at entry", "MVP's settings"], rows)


def day(options: argparse.Namespace) -> None:
    """Flights cross a circle of 150 NM radius, on 12 levels."""
    (run,) = _runs(options, 1)
    entry, bearing, turn, level, speed = np.random.default_rng(0).uniform(size=(5, 5000))
    ends = 150 * np.exp(2j * np.pi * np.stack([bearing, bearing + 0.25 + turn / 2], 1))
    flights = np.column_stack([ends.view(float), 1440 * entry, 300 + 10 * np.floor(12 * level), 410 + 80 * speed])
    path = options.out / "day.csv"
    header = "start_x,start_y,goal_x,goal_y,entry_time,flight_level,speed"
    np.savetxt(path, flights, "%.2f", ",", header=header, comments="")
    began = time.perf_counter()
    found = _evaluated(run, None, {"scenario": path})
    _print_figures(found)
    print(f"All four in {time.perf_counter() - began:.0f} s, with at most {peak_bytes() / 1e9:.1f} GB.")


def mvp(options: argparse.Namespace) -> None:
    rows = [[*own, *_cells(_played("mvp", 128, TUNING_SEED, **_mvp_keys(own))[0])] for own in MVP_SETTINGS]
    print_table(["`mvp_radius`", "`mvp_factor`", "`mvp_minutes`", *HEADER], rows)


def fidelity(options: argparse.Namespace) -> None:
    settings = {"levels": 4, "speed_spread": 60, "wind": 60, "manoeuvres": ["speed", "level"]}
    with closing(jaxmarl_lab.make_env("airspace", simulator="bluesky", **settings)) as judge:
        ours, theirs = map(_after_ten_minutes, (jaxmarl_lab.make_env("airspace", **settings), judge))
    flying = np.asarray(ours.flying & theirs.flying)
    gaps = {
        "NM": np.linalg.norm(ours.position - theirs.position, axis=-1)[flying],
        "ft": np.abs(ours.altitude - theirs.altitude)[flying],
    }
    rows = [[unit, f"{np.median(gap):.3g}", f"{gap.max():.3g}"] for unit, gap in gaps.items()]
    print_table([f"{flying.sum()} aircraft", "median", "largest"], rows)


def _after_ten_minutes(env: Any) -> Any:
    def step(state: Any, key: jax.Array) -> tuple[Any, None]:
        all_alert = state._replace(status=jnp.where(state.flying, ALERT, state.status))
        return env.step(key, all_alert, jax.random.randint(key, state.status.shape, 0, env.spec.action.n))[0], None

    def episode(key: jax.Array) -> Any:
        return jax.lax.scan(step, env.reset(key)[0], jax.random.split(key, 25))[0]

    return jax.block_until_ready(jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), 16)))


def main(arguments: Sequence[str] | None = None) -> None:
    parts = {part.__name__: part for part in (twin, bluesky, files, day, mvp, fidelity)}
    command = parser(__doc__, seeds=5)
    command.add_argument("parts", nargs="+", choices=parts)
    command.add_argument("--scenarios", nargs="+", type=Path, default=[])
    command.add_argument("--densities", nargs="+", type=float, default=[1.0])
    options = command.parse_args(arguments)
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
