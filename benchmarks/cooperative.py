"""What the cooperative learners and PPO reach with their presets: the best checkpoint, greedy, on the test episodes.

games     the known answers, five seeds in each run, with the last weights too
spread    every learner on JaxMARL's simple_spread and on ours
smax      QMIX on 3m, and PPO on 2s3z
airspace  IPPO, IQL and MADDPG, to set beside DGN
"""

from pathlib import Path

from benchmarks.common import Figures, parser, print_table, train
from jaxmarl_lab.registry import ALGORITHMS

GAMES = {
    "two_step": ("qmix", "vdn"),
    "matrix": ("qtran", "qtran_alt", "qmix"),
    "m_step": ("maven", "qmix"),
    "levers": ("commnet", "g2anet"),
}
BATTLES = (("qmix", "3m"), ("ippo", "2s3z"), ("mappo", "2s3z"))
LEARNERS = ["dgn", *(name for name, entry in ALGORITHMS.items() if entry.default_env == "spread")]


def run(out: Path, algo: str, env: str, seeds: int, *arguments: str) -> Figures:
    return train(out / f"{env}-{algo}-{seeds}", f"algo={algo}", f"env={env}", f"seeds={seeds}", *arguments)


def figure(figures: Figures, metric: str, digits: int = 1) -> str:
    return f"{figures[metric]['mean']:.{digits}f} ± {figures[metric]['stderr']:.{digits}f}"


def cost(result: Figures) -> list[str]:
    return [f"{result['timing']['env_steps']:,}", f"{result['wall_seconds']:.0f}"]


def games(out: Path, seeds: int) -> None:
    rows = []
    for env, algos in GAMES.items():
        for algo in algos:
            summary = run(out, algo, env, 5)
            last, best = (summary[weights]["return"]["per_seed"] for weights in ("latest", "metrics"))
            rows.append([env, algo, *(", ".join(f"{value:.3g}" for value in values) for values in (last, best))])
    print_table(["env", "algo", "last weights", "best weights"], rows)


def spread(out: Path, seeds: int) -> None:
    results = {algo: [run(out, algo, env, seeds) for env in ("jaxmarl", "spread")] for algo in LEARNERS}
    rows = [
        [algo, *(figure(one["metrics"], "return") for one in both), *cost(both[0])] for algo, both in results.items()
    ]
    rows.append(["random", *(figure(one["baselines"]["random"], "return") for one in results["dgn"]), "", ""])
    print_table(["algo", "`env=jaxmarl`", "`env=spread`", "steps", "whole command s (`jaxmarl`)"], rows)


def smax(out: Path, seeds: int) -> None:
    results = [(algo, name, run(out, algo, "smax", seeds, f"env.map={name}", "episodes=512")) for algo, name in BATTLES]
    rows = [[algo, name, figure(result["metrics"], "win_rate", 3), *cost(result)] for algo, name, result in results]
    print_table(["algo", "map", "win rate", "steps", "whole command s"], rows)


def airspace(out: Path, seeds: int) -> None:
    results = {algo: run(out, algo, "airspace", seeds) for algo in ("ippo", "iql", "maddpg")}
    metrics = ("conflict_pairs", "arrival_rate", "route_deviation")
    rows = [[algo, *(figure(one["metrics"], name, 3) for name in metrics), *cost(one)] for algo, one in results.items()]
    print_table(["algo", *metrics, "steps", "whole command s"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (games, spread, smax, airspace)}
    command = parser(__doc__, seeds=1)
    command.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = command.parse_args()
    for name in options.parts:
        parts[name](options.out, options.seeds)


if __name__ == "__main__":
    main()
