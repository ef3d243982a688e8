"""What whole default runs would do on an H100: kernels in a row, waits for the host, and memory. No card is needed.

It fails if a run has a loop of unknown length or a scatter-add of floats, or is over its budget.
"""

import argparse
import sys
from typing import NamedTuple

import jax

import jaxmarl_lab
from benchmarks import h100
from benchmarks.common import print_table
from jaxmarl_lab.registry import ALGORITHMS

MAX_WAITS = 5000
MAX_BYTES = 40e9
SMAX_DAMAGE = "jit(_world_step)/scatter-add"  # SMAX's own, of whole numbers, whose sum is the same in any order
NARROW_ENVS = ("curling", "routing", "driving")  # whose runs are counted with fewer seeds


class Case(NamedTuple):
    algo: str
    env: str
    max_kernels: int | None = None

    @property
    def seeds(self) -> int:
        return 16 if self.env in NARROW_ENVS else 64


BUDGETED = (
    Case("dgn", "airspace", 1_500_000),
    Case("qmix", "spread", 1_500_000),
    Case("ippo", "smax", 1_500_000),
    Case("link_pg", "routing", 5_000_000),
    Case("selfplay", "curling", 5_000_000),
    Case("magail", "driving", 5_000_000),
)
_DEFAULTS = [Case(name, entry.default_env) for name, entry in ALGORITHMS.items() if entry.default_env]
CASES = {f"{case.algo}-{case.env}": case for case in (*_DEFAULTS, *BUDGETED)}


def measure(case: Case, options: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The case's row of the table, and its faults."""
    overrides = dict(word.split("=", 1) for word in options.set)
    whole_run = jaxmarl_lab.make_train(case.algo, case.env, hardware=options.hardware, overrides=overrides)
    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), case.seeds))
    program = h100.compile_for_card(jax.vmap(whole_run), keys)
    counts = h100.count(program.as_text() or "")
    kernels = counts.kernels.total()
    memory = h100.device_bytes(program)
    for loops, launches in counts.kernels.most_common(options.loops):
        print(f"{launches:>12,} in {loops or 'no loop'}", file=sys.stderr)
    faults = [f"a loop of unknown length, {name}" for name in sorted(counts.open_loops)]
    faults += [f"a scatter-add of floats, {name}" for name in sorted(counts.scatter_adds) if SMAX_DAMAGE not in name]
    if case.max_kernels:
        spent = ("kernels", kernels, case.max_kernels), ("waits", counts.waits, MAX_WAITS), ("bytes", memory, MAX_BYTES)
        faults += [f"{count:,} {what}, over its {most:,.0f}" for what, count, most in spent if count > most]
    return [
        f"`{case.algo}`",
        case.env,
        str(case.seeds),
        f"{kernels:,}",
        f"{counts.waits:,}",
        f"{memory / 1e9:.1f}",
    ], faults


def main() -> int:
    command = argparse.ArgumentParser("python -m benchmarks.gpu_counts", description=__doc__)
    command.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {' '.join(CASES)}")
    command.add_argument("--budgeted", action="store_true", help="only one pair of each env, which has a budget")
    command.add_argument("--hardware", choices=("gpu", "cpu"), default="gpu", help="whose presets and code paths")
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the runs")
    command.add_argument("--loops", type=int, default=0, metavar="N", help="show the N loops with the most kernels")
    options = command.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        command.error(f"there is no case {unknown[0]}. Choose from {', '.join(CASES)}.")
    h100.leave_cards_alone()
    rows = []
    failed = False
    for case in [CASES[name] for name in options.cases] or (BUDGETED if options.budgeted else CASES.values()):
        row, faults = measure(case, options)
        rows.append(row)
        failed |= bool(faults)
        for fault in faults:
            print(f"{case.algo} on {case.env} has {fault}.", file=sys.stderr, flush=True)
    print_table(["algo", "env", "seeds", "kernels", "waits", "GB"], rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
