"""The default DGN run, seed by seed: its last weights on 512 test episodes. Run it on an idle machine.

safe      the default command with an empty compilation cache: wall time, peak memory and quality
sprint    the first steps of that run under the original rules: how soon it passes the paper's 12.88 conflicts
"""

import tempfile
from pathlib import Path

from benchmarks.common import Figures, parser, print_table, train
from jaxmarl_lab.config import compose

SPRINT_STEPS = 65_536
PARTS = ("safe", "sprint")
QUALITY = ("pairs under 5 NM", "episodes with none", "the paper's count", "arrivals", "route deviation")


def quality(figures: Figures) -> list[str]:
    pairs = figures["conflict_pairs"]
    return [
        f"{pairs['mean']:.3f} ± {pairs['stderr']:.3f}",
        f"{figures['conflict_free']['mean']:.1%}",
        f"{figures['conflicts']['mean']:.2f}",
        *(f"{figures[name]['mean']:.2%}" for name in ("arrival_rate", "route_deviation")),
    ]


def run(part: str, seed: int, out: Path) -> Figures:
    folder = out / f"{part}-dgn-{seed}"
    arguments = ["algo=dgn", f"seed={seed}"]
    if part == "safe":
        with tempfile.TemporaryDirectory() as cache:
            return train(folder, *arguments, environment={"JAX_COMPILATION_CACHE_DIR": cache})
    default = compose.compose({"algo.name": "dgn"}).train.steps
    return train(folder, *arguments, f"steps={SPRINT_STEPS}", f"schedule_steps={default}", "env.rules=original")


def main() -> None:
    command = parser(__doc__, seeds=5)
    command.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = command.parse_args()
    for part in options.parts:
        runs = [run(part, seed, options.out) for seed in range(options.seeds)]
        rows = [
            [
                f"dgn, seed {seed}",
                *quality(result["latest"]),
                f"{result['metrics']['conflict_pairs']['mean']:.3f}",
                *(f"{seconds:.1f}" for seconds in (result["timing"]["train_seconds"], result["wall_seconds"])),
                f"{result['peak_bytes'] / 1e9:.2f}",
            ]
            for seed, result in enumerate(runs)
        ]
        rows += [[name, *quality(figures), "", "", "", ""] for name, figures in runs[0]["baselines"].items()]
        print_table([part, *QUALITY, "pairs, best weights", "training s", "whole command s", "peak GB"], rows)


if __name__ == "__main__":
    main()
