"""How soon the default DGN run passes the paper's 12.88 conflicts: its first steps, under the original rules.

It gives each seed's last weights on 512 test episodes. Run it on an idle machine.
"""

from benchmarks.common import parser, print_table, train
from jaxmarl_lab.config import compose

SPRINT_STEPS = 65_536


def main() -> None:
    options = parser(__doc__, seeds=5).parse_args()
    default = compose.compose({"algo.name": "dgn"}).train.steps
    arguments = ["algo=dgn", f"steps={SPRINT_STEPS}", f"schedule_steps={default}", "env.rules=original"]
    rows = []
    for seed in range(options.seeds):
        run = train(options.out / f"sprint-dgn-{seed}", *arguments, f"seed={seed}")
        figures = run["latest"]
        seconds = (f"{value:.1f}" for value in (run["timing"]["train_seconds"], run["wall_seconds"]))
        rows.append([seed, f"{figures['conflicts']['mean']:.2f}", f"{figures['arrival_rate']['mean']:.2%}", *seconds])
    print_table(["seed", "the paper's count", "arrivals", "training s", "whole command s"], rows)


if __name__ == "__main__":
    main()
