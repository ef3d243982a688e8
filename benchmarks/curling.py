"""Curling: the speed of the game, and the strength and speed of self-play's presets.

speed      ticks per second in whole games of random actions, on one CPU device and split over two
selfplay, selfplay_long, ticks
           a run for each seed, with its match scores on the test episodes; `ticks` is selfplay with env.control=tick
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

import jaxmarl_lab
from benchmarks.common import parser, print_table, spread, timings, train
from envs_native.api import PyTree
from envs_native.curling import features, new_game, tick
from envs_native.curling.view import paint
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.storage.tables import read_table

GAMES = 512
TICKS = 1800  # hardly any random game is shorter
REPEATS = 7
PRESETS = {
    "selfplay": ["algo=selfplay"],
    "selfplay_long": ["algo=selfplay_long"],
    "ticks": ["algo=selfplay", "env.control=tick"],
}


def tick_rates(rasters: bool, devices: int) -> list[float]:
    def play(draws: jax.Array) -> PyTree:
        def step(carry: PyTree, draw: jax.Array) -> tuple[PyTree, None]:
            game = tick(carry[0], features.from_box(draw[:2]), draw[2])
            return (game, paint(game) if rasters else None), None

        return jax.lax.scan(step, (new_game(), paint(new_game()) if rasters else None), draws)[0]

    mesh = Mesh(jax.devices("cpu")[:devices], ("games",))
    split = PartitionSpec("games")
    run = compiling.jit(jax.shard_map(jax.vmap(play), mesh=mesh, in_specs=split, out_specs=split, check_vma=False))
    draws = jnp.asarray(np.random.default_rng(0).uniform(-1, 1, (GAMES, TICKS, 3)))
    return [GAMES * TICKS / seconds for seconds in timings(lambda: run(draws), 0, REPEATS)]


def speed() -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    rows = []
    for rasters in (True, False):
        cells = (spread(tick_rates(rasters, devices), ",.0f") for devices in (1, 2))
        rows.append(["with a raster every tick" if rasters else "without", *cells])
    print_table(["ticks per second: median (range)", "one device", "two devices"], rows)


def preset_row(name: str, seed: int, out: Path) -> list[str]:
    folder = out / f"curling-{name}-{seed}"
    summary = train(folder, *PRESETS[name], f"seed={seed}", environment={"JAX_ENABLE_COMPILATION_CACHE": "0"})
    scores = (summary["metrics"][f"match_score_vs_{other}"] for other in ("random", "push", "skip"))
    logs = read_table(folder / "train.csv")
    timing = summary["timing"]
    config = jaxmarl_lab.load(folder).config["algo"]
    decisions = logs["decisions"].mean() * timing["env_steps"] / (config["num_envs"] * config["rollout_steps"])
    return [
        f"{name}, seed {seed}",
        *("{:.3f} ({:.2f} to {:.2f})".format(score["mean"], *score["interval"]) for score in scores),
        f"{decisions / timing['train_seconds']:,.0f}",
        f"{timing['train_seconds']:.0f}",
        f"{summary['wall_seconds']:.0f}",
    ]


def main() -> None:
    command = parser(__doc__, seeds=1)
    command.add_argument("cases", nargs="+", choices=["speed", *PRESETS])
    arguments = command.parse_args()
    if "speed" in arguments.cases:
        speed()
    if names := [name for name in arguments.cases if name in PRESETS]:
        header = ["run", "random", "push", "skip", "decisions per s", "training s", "whole command s"]
        print_table(
            header, [preset_row(name, seed, arguments.out) for name in names for seed in range(arguments.seeds)]
        )


if __name__ == "__main__":
    main()
