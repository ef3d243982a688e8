"""Driving: the speed and the accuracy of its simulators, what is learned from real scenes, and large datasets.

speed      car-steps per second in the twin, and steps per second through the bridge to MetaDrive
accuracy   the twin against MetaDrive under equal actions
learn      train on four in five of --scenes, and score in MetaDrive on every fifth, and on all of --others
scale      compile time, memory and speed with 100 and with 10,000 synthetic scenes

--scenes and --others name datasets. Without --scenes, `speed` uses synthetic ones.
"""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxmarl_lab
from benchmarks.common import parser, print_table, spread, timings, train
from benchmarks.driving_scale import scale
from bridges.metadrive.simulator import Command
from bridges.workers import Pool
from envs_native.api import PyTree
from envs_native.driving.data.files import scene_files
from envs_native.driving.vehicle import Cars, Controls, advance
from jaxmarl_lab import keys, rollout
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, baseline_named, learned
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.trees import take

REPEATS = 15
FIGURES = (
    *("ade", "fde", "collision_rate", "at_fault_rate", "person_collision_rate", "offroad_rate", "goal_rate"),
    *("red_light_rate", "speed_distance", "acceleration_distance"),
)
RECIPES = {
    "apg": ["algo=apg"],
    "bc": ["algo=bc"],
    "magail": ["algo=magail"],
    "magail_scratch": ["algo=magail", "algo.cloning_share=0", "algo.anchor_updates=0"],
}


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
    twin = jaxmarl_lab.make_env("driving", observation="route", **data)
    five = {"observation": "route", "practice_cars": 5, "random_goals": 0, "start_noise": 0}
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


def accuracy() -> None:
    gaps = twin_gaps()
    print_table(
        ["twin against MetaDrive after 5 s", "mean", "90th percentile"],
        [["m", *np.round([gaps.mean(), np.quantile(gaps, 0.9)], 2)]],
    )


def linked(folder: Path, files: Sequence[Path]) -> Path:
    """A dataset of links to these files."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        if not (folder / file.name).exists():
            (folder / file.name).symlink_to(file.absolute())
    return folder


def _scored(runs: Sequence[Path], scenes: Path, deadline: bool) -> np.ndarray:
    """[runs, FIGURES] of their best weights. It is `evaluate` in MetaDrive, without playing the baselines each time."""
    with closing(_judge(scenes, deadline)) as env:
        loaded = [jaxmarl_lab.load(run) for run in runs]
        assert all(env.case_digests(testing=True).isdisjoint(run.seen_cases()) for run in loaded)
        policies = [run.policy(env=env) for run in loaded]
        runner = EpisodeRunner(env, learned(policies[0].algorithm), env.cases(True))
        return np.array([_figures(runner, take(policy.params, None), env) for policy in policies])


def _judge(scenes: Path, deadline: bool = True) -> Any:
    seen = {"observation": "route", "action": "balanced", "deadline": deadline}
    data = {"scenarios": scenes, "synthetic_scenes": 0, "score_on": "all"}
    return jaxmarl_lab.make_env("driving", simulator="metadrive", workers=1, **seen, **data)


def _figures(runner: EpisodeRunner, params: PyTree, env: Any) -> list[float]:
    played = runner.play(params, keys.TEST, 0, env.cases(True))
    return [played[figure].mean() for figure in FIGURES]


def learn(arguments: argparse.Namespace) -> None:
    files = sorted(scene_files(arguments.scenes))
    test = linked(arguments.out / "every-fifth", files[4::5])
    training = linked(arguments.out / "the-others", [file for file in files if file not in files[4::5]])
    runs: dict[str, list[Path]] = {}
    for name in arguments.recipes:
        runs[name] = [arguments.out / f"driving-{name}-{seed}" for seed in range(arguments.seeds)]
        for seed, run in enumerate(runs[name]):
            summary = train(run, *RECIPES[name], f"seed={seed}", f"env.scenarios={training}", "env.test_share=0")
            print(f"{run.name} took {summary['wall_seconds']:.0f} s")
    for scenes in filter(None, (test, arguments.others)):
        rows = []
        for name, deadline in [*((name, True) for name in runs), *[("apg", False)] * ("apg" in runs)]:
            figures = _scored(runs[name], scenes, deadline)
            each = "; ".join(f"{ade:.2f}, {collided:.3f}" for ade, _, collided, *_ in figures)
            rows.append([name + ", no deadline" * (not deadline), *(f"{mean:.3f}" for mean in figures.mean(0)), each])
        with closing(_judge(scenes)) as env:
            for name in ("straight_line", "tracker"):
                runner = EpisodeRunner(env, baseline_named(env, name), env.cases(True))
                rows.append([name, *(f"{mean:.3f}" for mean in _figures(runner, None, env)), ""])
        print_table([f"in MetaDrive, on {scenes.name}", *FIGURES, "each seed's ade, collision_rate"], rows)


def main() -> None:
    command = parser(__doc__, seeds=2)
    command.add_argument("cases", nargs="+", choices=["speed", "accuracy", "learn", "scale"])
    command.add_argument("--scenes", type=Path)
    command.add_argument("--others", type=Path)
    command.add_argument("--recipes", nargs="+", default=list(RECIPES), choices=list(RECIPES))
    arguments = command.parse_args()
    if "learn" in arguments.cases and not arguments.scenes:
        command.error("learn needs --scenes")
    if "speed" in arguments.cases:
        speed({"scenarios": arguments.scenes, "synthetic_scenes": 0, "test_share": 0} if arguments.scenes else {})
    if "accuracy" in arguments.cases:
        accuracy()
    if "learn" in arguments.cases:
        learn(arguments)
    if "scale" in arguments.cases:
        scale(arguments.out)


if __name__ == "__main__":
    main()
