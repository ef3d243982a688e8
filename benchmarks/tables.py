"""The tables of docs/results.md: the runs behind each, and how it is set out."""

from typing import NamedTuple

from benchmarks import layouts
from benchmarks.layouts import Layout


class Cell(NamedTuple):
    row: str
    column: str
    arguments: str  # of the train command, without seeds and out
    seeds: range = range(2)
    evaluated_with: str = ""  # env keys under which its best weights are evaluated; such cells share their run


class Table(NamedTuple):
    cells: list[Cell]
    layout: Layout
    together: bool = False  # a cell's seeds train in one run, and not in one each
    timed: bool = False  # each command starts with an empty compilation cache, and its costs are kept


def row(name: str, arguments: str, algos: str, seeds: range = range(2)) -> list[Cell]:
    """A cell for each of `algos`, which are separated by spaces."""
    return [Cell(name, algo, f"algo={algo} {arguments}", seeds) for algo in algos.split()]


ONE = range(1)
FIVE = range(5)
AS_PUBLISHED = "env=airspace env.rules=original env.separation=sampled"
VARIANTS = {
    "dgn": "algo=dgn",
    "no_window": "algo=dgn algo.window=1",
    "binary_graph": "algo=dgn algo.graph=binary",
    "dqn": "algo=dqn",
    "dgn_r": "algo=dgn_r",
    "maddpg": "algo=maddpg algo.reward_unit=deviation",
}
NAVIGATORS = "dgn iql vdn qmix qtran qtran_alt maven reinforce central_v coma commnet g2anet ippo mappo maddpg"
FLIGHT = ("conflict_pairs", "arrival_rate", "route_deviation")

TABLES = {
    "dgn": Table(
        [Cell(f"seed {seed}", "dgn", "algo=dgn", range(seed, seed + 1)) for seed in FIVE], layouts.safety, timed=True
    ),
    "paper": Table(
        [Cell("", name, f"{keys} {AS_PUBLISHED}", range(3)) for name, keys in VARIANTS.items()],
        layouts.ablations(VARIANTS),
    ),
    "traffic": Table(
        [
            Cell(count, "dgn", f"algo=dgn {AS_PUBLISHED}", ONE, f"env.num_aircraft={count}")
            for count in layouts.PAPER_TRAFFIC
        ],
        layouts.traffic,
    ),
    "games": Table(
        [
            *row("two_step", "env=two_step", "qmix vdn", FIVE),
            *row("matrix", "env=matrix", "qtran qtran_alt qmix", FIVE),
            Cell("matrix", "qmix, seeds 100 to 104", "algo=qmix env=matrix", range(100, 105)),
            *row("m_step", "env=m_step", "maven qmix", FIVE),
            *row("levers", "env=levers", "commnet g2anet", FIVE),
        ],
        layouts.games,
        together=True,
    ),
    "navigation": Table(
        [*row("jaxmarl", "env=jaxmarl", NAVIGATORS, ONE), *row("spread", "env=spread", NAVIGATORS, ONE)],
        layouts.navigation,
    ),
    "smax": Table(
        [
            *row("3m", "env=smax env.map=3m episodes=512", "qmix", ONE),
            *row("2s3z", "env=smax env.map=2s3z episodes=512", "ippo mappo", ONE),
        ],
        layouts.best_weights(["algo", "map", "win rate"], ["win_rate"]),
    ),
    "airspace": Table(row("", "env=airspace", "ippo iql maddpg", ONE), layouts.best_weights(["algo", *FLIGHT], FLIGHT)),
}
