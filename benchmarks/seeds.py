"""Training steps per second of eight seeds on `spread`: one after another, and together in blocks of several sizes."""

import argparse
import time
from pathlib import Path

from benchmarks.common import print_table, spread
from jaxmarl_lab.config import compose
from jaxmarl_lab.runner import compiling, launch

ITERATIONS = {"qmix": 24, "ippo": 5}  # of eight seeds, in each repeat
WARM_UP, REPEATS = 10, 5


def rates(algo: str, seeds: int, width: int) -> str:
    config = compose.compose({"algo.name": algo, "seeds": seeds, "vmap_seeds": width})
    lanes, count, found = launch.prepare([config], {}, Path.cwd())[1], ITERATIONS[algo] * 8 // seeds, []
    lanes.start(None)
    lanes.advance(0, WARM_UP)
    for repeat in range(REPEATS):
        began = time.perf_counter()
        lanes.advance(WARM_UP + repeat * count, count)
        found.append(seeds * count * lanes.algorithm.config.steps_per_iteration / (time.perf_counter() - began))
    return spread(found, ",.0f")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    compiling.use_cache()
    ways = {"one seed at a time": (1, 1), **{f"`seeds=8 vmap_seeds={width}`": (8, width) for width in (1, 4, 8)}}
    print_table(["", *ITERATIONS], [[name, *(rates(algo, *way) for algo in ITERATIONS)] for name, way in ways.items()])


if __name__ == "__main__":
    main()
