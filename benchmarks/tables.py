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


def kitchen(layout: str) -> str:
    return f"env=jaxmarl env.id=overcooked env.kwargs={{layout:{layout}}}"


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
DENSE = ("conflicts", *FLIGHT)

TABLES = {
    "dgn": Table(
        [Cell(f"seed {seed}", "dgn", "algo=dgn", range(seed, seed + 1)) for seed in FIVE], layouts.safety, timed=True
    ),
    "dense": Table(row("", "", "dgn_dense", ONE), layouts.best_weights(["algo", *DENSE], DENSE)),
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
            *row("smacv2_5_units", "env=smax env.map=smacv2_5_units", "mappo"),
            *row("3s5z_vs_3s6z", "env=smax env.map=3s5z_vs_3s6z", "mappo"),
            *row("5m_vs_6m", "env=smax env.map=5m_vs_6m", "pqn"),
            *row("3m", "env=smax env.map=3m", "mappo", ONE),
        ],
        layouts.by_task("win_rate", ".1%"),
    ),
    "smax_qmix": Table(
        row("3m", "env=smax env.map=3m episodes=512", "qmix", ONE),
        layouts.best_weights(["algo", "map", "win rate"], ["win_rate"]),
    ),
    "overcooked": Table(
        [
            *row("cramped_room", kitchen("cramped_room"), "ippo pqn"),
            *row("coord_ring", kitchen("coord_ring"), "ippo pqn"),
            *row("asymm_advantages", kitchen("asymm_advantages"), "ippo", ONE),
        ],
        layouts.by_task("return", ".0f"),
    ),
    "lbf": Table(row("8x8-2p-2f-coop", "env=lbf", "mappo happo mat"), layouts.by_task("food_eaten", ".1%")),
    "continuous": Table(
        row("spread", "env=spread env.actions=continuous", "maddpg isac masac"), layouts.by_task("return", ".1f")
    ),
    "airspace": Table(row("", "env=airspace", "ippo iql maddpg", ONE), layouts.best_weights(["algo", *FLIGHT], FLIGHT)),
}
