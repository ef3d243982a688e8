"""The experiment of Li et al. (2024) under the original rules: the ablations, and conflicts at 8 to 50 aircraft.

Every policy is trained with 30 aircraft. The paper's figures are those of its authors' plotting scripts.
"""

import statistics
from pathlib import Path

from scipy.stats import sem

import jaxmarl_lab
from benchmarks.common import Figures, parser, print_table, train

AS_PUBLISHED = ("env.rules=original", "env.separation=sampled")
# Our arguments, and the paper's conflicts at 30 aircraft.
VARIANTS = {
    "dgn": (["algo=dgn"], 12.88),
    "no_window": (["algo=dgn", "algo.window=1"], 15.02),
    "binary_graph": (["algo=dgn", "algo.graph=binary"], 28.67),
    "dqn": (["algo=dqn"], 23.91),
    "maddpg": (["algo=maddpg", "env=airspace", "algo.reward_unit=deviation"], 20.42),
    "dgn_r": (["algo=dgn_r"], None),
    "dgn_dense": (["algo=dgn_dense"], None),
}
# Aircraft to the paper's conflicts with no resolution, MADDPG, PPO, and DGN without its window.
TRAFFIC = {
    8: (2.2, 0.24, 0.61, 0.1),
    15: (8.43, 3.47, 3.9, 2.15),
    20: (14.56, 9.82, 8.27, 6.99),
    25: (22.41, 12.67, 14.85, 8.83),
    30: (34.07, 20.42, 18.85, 15.02),
    35: (42.1, 29.16, 28.06, 19.97),
    40: (57.77, 45.19, 41.91, 26.37),
    50: (89.83, 65.0, 68.81, 44.84),
}


def over_seeds(summaries: list[Figures], metric: str = "conflicts") -> str:
    means = [summary["metrics"][metric]["mean"] for summary in summaries]
    spread = f" ± {sem(means):.2f}" if len(means) > 1 else ""
    return f"{statistics.mean(means):.2f}{spread}"


def folder(out: Path, variant: str, seed: int) -> Path:
    return out / f"original-{variant}-{seed}"


def ablation(variant: str, seeds: int, out: Path) -> list[object]:
    arguments, published = VARIANTS[variant]
    runs = [train(folder(out, variant, seed), *arguments, *AS_PUBLISHED, f"seed={seed}") for seed in range(seeds)]
    each = ", ".join(f"{run['metrics']['conflicts']['mean']:.2f}" for run in runs)
    arrivals = statistics.mean(run["metrics"]["arrival_rate"]["mean"] for run in runs)
    return [f"`{' '.join(arguments)}`", over_seeds(runs), each, f"{arrivals:.2%}", published or ""]


def traffic(count: int, seeds: int, out: Path) -> list[object]:
    runs = (jaxmarl_lab.load(folder(out, "dgn", seed)) for seed in range(seeds))
    summaries = [run.evaluate(overrides={"env.num_aircraft": count}) for run in runs]
    baselines = (f"{figures['conflicts']['mean']:.2f}" for figures in summaries[0]["baselines"].values())
    return [count, over_seeds(summaries), *baselines, *TRAFFIC[count]]


def main() -> None:
    command = parser(__doc__, seeds=3)
    usual = [name for name in VARIANTS if name != "dgn_dense"]  # which takes many times longer
    command.add_argument("--variants", nargs="+", choices=VARIANTS, default=usual)
    command.add_argument("--traffic-seeds", type=int, default=1, help="seeds of dgn flown at each count; 0 for none")
    options = command.parse_args()
    rows = [ablation(variant, options.seeds, options.out) for variant in options.variants]
    print_table(["learner", "conflicts", "each seed", "arrivals", "paper"], rows)
    if options.traffic_seeds:
        ablation("dgn", options.traffic_seeds, options.out)
        header = ["aircraft", "dgn", "hold", "look_ahead", "paper: none", "paper: MADDPG", "paper: PPO", "paper: DGN"]
        print_table(header, [traffic(count, options.traffic_seeds, options.out) for count in TRAFFIC])


if __name__ == "__main__":
    main()
