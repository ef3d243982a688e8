"""Driving: the speed and the accuracy of its simulators, and what magail and bc learn from real scenes.

speed      car-steps per second in the twin, and steps per second through the bridge to MetaDrive
accuracy   the twin against MetaDrive under equal actions, and the baselines in MetaDrive
learn      train on all of --scenes, and score on them in MetaDrive
leave_out  leave each scene out in turn, of training and of choosing the best, and score on it in MetaDrive

--scenes names a dataset; the published figures are on three nuScenes scenes. Without it, `speed` and `accuracy` use
synthetic ones.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_lab
from benchmarks.common import parser, print_table, spread, timings, train
from bridges.metadrive.simulator import Command
from bridges.workers import Pool
from envs_native.api import PyTree
from envs_native.driving.data.files import scene_files
from envs_native.driving.vehicle import Cars, Controls, advance
from jaxmarl_lab import keys, rollout
from jaxmarl_lab.evaluation.episodes import reference_runners
from jaxmarl_lab.runtime import compiling

REPEATS = 15
FIGURES = ("ade", "fde", "collision_rate", "offroad_rate", "speed_distance", "acceleration_distance")


def _rates(run: Callable[[], float]) -> str:
    """`run` returns how much it did."""
    amount = float(run())
    return spread([amount / seconds for seconds in timings(run, 0, REPEATS)], ",.0f")


def _rollout_rates(env: Any, copies: int, steps: int) -> str:
    """Steps of cars that are on the road, with their observations and resets. The cars coast."""

    def coast(keys: jax.Array, carry: None, timestep: PyTree) -> tuple[None, jax.Array, None]:
        return None, jnp.zeros((copies, env.spec.num_agents, 2)), None

    def play(start: rollout.Copies) -> PyTree:
        timestep = rollout.collect(env, lambda key: None, coast, start, steps)[1].timestep
        return (timestep.acting & ~timestep.done[..., None]).sum(), timestep.obs.features

    start = compiling.jit(lambda: rollout.start(env, lambda key: None, jax.random.key(0), copies), hot=False)()
    run = compiling.jit(play)
    return _rates(lambda: jax.block_until_ready(run(start))[0])


def _bridge_rates(env: Any) -> str:
    """One copy whose five slots are all in use on every step. Spawning the cars is included."""
    practice = env.practice()
    starts = jax.jit(jax.vmap(practice.reset))(jax.random.split(jax.random.key(0), 512))[0]
    full = np.asarray(starts.cast.last.min(1) - starts.frame)
    start = jax.tree.map(lambda leaf: leaf[full.argmax()], starts)
    steps = int(full.max())

    def play() -> PyTree:
        def step(state: PyTree, _: None) -> tuple[PyTree, PyTree]:
            state, timestep = practice.step(jax.random.key(0), state, jnp.zeros((5, 2)))
            return state, timestep.obs.features

        return jax.lax.scan(step, start._replace(end=start.frame + steps), length=steps)[1]

    run = compiling.jit(play)
    return _rates(lambda: sum(len(jax.block_until_ready(run())) for _ in range(5)))


def speed(data: dict[str, Any]) -> None:
    twin = jaxmarl_lab.make_env("driving", **data)
    five = {"practice_cars": 5, "random_goals": 0, "start_noise": 0}
    with closing(jaxmarl_lab.make_env("driving", simulator="metadrive", workers=1, **five, **data)) as real:
        rows = [
            ["twin, practice episodes: car-steps", _rollout_rates(twin.practice(), 128, 96)],
            ["twin, whole scenes: car-steps", _rollout_rates(twin, 16, 200)],
            ["MetaDrive, 5 cars, one worker: steps", _bridge_rates(real)],
        ]
    print_table(["with observations", "per second: median (range)"], rows)


def twin_gaps(runs: int = 30, steps: int = 50) -> np.ndarray:
    """Metres between the twin and MetaDrive after equal smooth random actions, from speeds of 0 to 18 m/s."""
    rng = np.random.default_rng(0)
    speed = rng.uniform(0, 18, runs)
    clock = np.arange(steps)[:, None, None] / 10
    waves = np.sin(rng.uniform(0.3, 2, (2, runs)) * clock + rng.uniform(0, 2 * np.pi, (2, runs)))
    wanted = (
        waves * rng.uniform(0, 1, (2, runs)) * np.array([np.minimum(0.5, 15 / (speed + 1) ** 2), np.full(runs, 2.5)])
    )
    controls = Controls.accelerating(*jnp.asarray(wanted).swapaxes(0, 1))
    start = Cars(*jnp.zeros((5, runs)))._replace(speed=jnp.asarray(speed))
    twin = jax.lax.scan(lambda cars, now: (advance(cars, now), None), start, controls)[0]

    with closing(Pool("bridges.metadrive.simulator:Bodies", {"slots": 1}, 1, 120.0)) as pool:
        tickets = np.zeros(runs, np.int64)
        tickets = pool.serve(tickets, np.ones(runs, bool), tickets, np.zeros(runs))[0]
        for steering, pedal in zip(*np.asarray(controls), strict=True):
            command = np.stack(np.broadcast_arrays(*Command(1, steering, pedal, 0, 0, 0, speed, 4.515, 1.852, 0)), -1)
            rows = pool.serve(tickets, np.zeros(runs, bool), tickets, command[:, None])[1]
    return np.hypot(rows[:, 0] - np.asarray(twin.x), rows[:, 1] - np.asarray(twin.y))


def accuracy(data: dict[str, Any]) -> None:
    gaps = twin_gaps()
    print_table(
        ["twin against MetaDrive after 5 s", "mean", "90th percentile"],
        [["m", *np.round([gaps.mean(), np.quantile(gaps, 0.9)], 2)]],
    )
    rows = []
    with closing(jaxmarl_lab.make_env("driving", simulator="metadrive", **data)) as env:
        for name, player in reference_runners(env, count := env.cases(True)).items():
            played = player.play(None, keys.TEST, 0, count)
            rows.append([name, *(f"{played[figure].mean():.3f}" for figure in FIGURES)])
    print_table(["in MetaDrive", *FIGURES], rows)


def _trained_and_scored(folder: Path, algo: str, seed: int, training: Path, scoring: Path) -> list[float]:
    summary = train(folder, f"algo={algo}", f"seed={seed}", f"env.scenarios={training}", "env.test_share=0")
    if not (scores := folder / "metadrive.json").exists():
        changes = {"env.scenarios": scoring, "env.synthetic_scenes": 0, "env.score_on": "all"}
        changes |= {"env.simulator": "metadrive", "env.workers": 1}
        jaxmarl_lab.load(folder).evaluate(overrides=changes, episodes=len(scene_files(scoring)), out=scores)
    metrics = json.loads(scores.read_text())["metrics"]
    return [*(metrics[figure]["mean"] for figure in FIGURES), summary["wall_seconds"]]


def learn(algo: str, seed: int, scenes: Path, out: Path) -> Iterator[tuple[str, list[float]]]:
    yield "all scenes", _trained_and_scored(out / f"driving-{algo}-{seed}", algo, seed, scenes, scenes)


def leave_out(algo: str, seed: int, scenes: Path, out: Path) -> Iterator[tuple[str, list[float]]]:
    files = scene_files(scenes)
    rows = []
    for left in files:
        others = out / f"without-{left.stem}"
        others.mkdir(parents=True, exist_ok=True)
        for file in files:
            if file != left and not (others / file.name).exists():
                shutil.copyfile(file, others / file.name)
        rows.append(_trained_and_scored(out / f"driving-{algo}-{seed}-{others.name}", algo, seed, others, left))
        yield f"unseen {left.stem}", rows[-1]
    yield "unseen, mean", np.mean(rows, 0).tolist()


def main() -> None:
    command = parser(__doc__, seeds=1)
    command.add_argument("cases", nargs="+", choices=["speed", "accuracy", "learn", "leave_out"])
    command.add_argument("--scenes", type=Path)
    command.add_argument("--algos", nargs="+", default=["magail", "bc"], choices=["magail", "bc"])
    arguments = command.parse_args()
    studies = [study for study in (learn, leave_out) if study.__name__ in arguments.cases]
    if studies and not arguments.scenes:
        command.error("learn and leave_out need --scenes")
    dataset = {"scenarios": arguments.scenes, "synthetic_scenes": 0, "test_share": 0}
    for measure in (speed, accuracy):
        if measure.__name__ in arguments.cases:
            measure(dataset if arguments.scenes else {})
    rows = [
        [f"{algo}, seed {seed}", label, *(f"{value:.3f}" for value in values[:-1]), f"{values[-1]:.0f}"]
        for algo in arguments.algos
        for seed in range(arguments.seeds)
        for study in studies
        for label, values in study(algo, seed, arguments.scenes, arguments.out)
    ]
    if rows:
        print_table(["run", "scored in MetaDrive on", *FIGURES, "training command, s"], rows)


if __name__ == "__main__":
    main()
