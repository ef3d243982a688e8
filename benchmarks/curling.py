"""Curling: the speed of the game, and the strength and speed of self-play's presets.

speed      ticks per second in whole games of random actions, on one CPU device and split over two
selfplay, selfplay_long, table, ticks
           a run of that preset, with each seed's match scores on the test episodes. The last two are selfplay with
           env.control=tick, with the table and with continuous actions
response   a fresh best response to each seed of selfplay
duel       each seed of selfplay_long against that of selfplay
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

import jaxmarl_lab
from benchmarks.common import Figures, parser, print_table, spread, timings, train
from envs_native.api import PyTree
from envs_native.curling import features, new_game, tick
from envs_native.curling.view import paint
from jaxmarl_lab.runtime import compiling

GAMES = 512
TICKS = 1800  # hardly any random game is shorter
REPEATS = 7
PRESETS = {
    "selfplay": ["algo=selfplay"],
    "selfplay_long": ["algo=selfplay_long"],
    "table": ["algo=selfplay", "env.control=tick", "env.actions=table"],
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


def trained(name: str, seeds: int, out: Path) -> tuple[Path, Figures]:
    folder = out / f"curling-{name}"
    return folder, train(folder, *PRESETS[name], f"seeds={seeds}", "devices=1")


def scores(figure: Figures) -> str:
    each = ", ".join(f"{score:.3f}" for score in figure["per_seed"])
    return "{} ({:.2f} to {:.2f}; {} distinct)".format(each, *figure["interval"], figure["distinct_games"])


def preset_row(name: str, seeds: int, out: Path) -> list[str]:
    summary = trained(name, seeds, out)[1]
    return [
        name,
        *(scores(summary["metrics"][f"match_score_vs_{other}"]) for other in ("random", "push", "skip")),
        f"{summary['timing']['train_seconds'] / seeds:.0f}",
        f"{summary['wall_seconds']:.0f}",
    ]


def main() -> None:
    command = parser(__doc__, seeds=3)
    command.add_argument("cases", nargs="+", choices=["speed", *PRESETS, "response", "duel"])
    arguments = command.parse_args()
    sizes = arguments.seeds, arguments.out
    if "speed" in arguments.cases:
        speed()
    if names := [name for name in arguments.cases if name in PRESETS]:
        header = ["run", "random", "push", "skip", "training s for a seed", "whole command s"]
        print_table(header, [preset_row(name, *sizes) for name in names])
    if "response" in arguments.cases:
        summary = jaxmarl_lab.best_response(trained("selfplay", *sizes)[0])
        print("best response:", scores(summary["metrics"]["match_score"]))
    if "duel" in arguments.cases:
        longer = jaxmarl_lab.load(trained("selfplay_long", *sizes)[0])
        summary = longer.evaluate(opponent=str(trained("selfplay", *sizes)[0]), episodes=256)
        print("selfplay_long against selfplay:", scores(summary["metrics"]["match_score"]))


if __name__ == "__main__":
    main()
