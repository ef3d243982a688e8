"""Speed, compile time and memory on the device that JAX finds. Run it on an idle machine.

Figures that are repeated are given as their median and range. docs/performance.md has the methods.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time

from benchmarks.cases import CASES, GROUPS, QUICK, TrainingCase
from benchmarks.common import Figures, Unmeasured, output_of, print_table, spread

QUICK_SECONDS = 470
COLUMNS = {
    "env_steps_per_s": ("env steps per second", ",.0f"),
    "compile_s": ("compile s", ".1f"),
    "cached_compile_s": ("cached s", ".1f"),
    "second_start_s": ("second start s", ".1f"),
    "wall_s": ("wall s", ".0f"),
    "env_steps": ("env steps", ",.0f"),
    "state_mb": ("state MB", ",.0f"),
    "peak_mb": ("peak MB", ",.0f"),
    "device_peak_mb": ("peak MB on the device", ",.0f"),
    "update_share": ("update's share of the product rate", ".0%"),
}


def measured(name: str, effort: str, deadline: float | None) -> Figures:
    """From a new process with an empty cache and, for the cached compile time, another after it."""
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache, "JAX_ENABLE_COMPILATION_CACHE": "1"}
        for part in ("cold", "cached") if isinstance(CASES[name], TrainingCase) else ("cold",):
            out = output_of([sys.executable, "-m", "benchmarks.measure", name, effort, part], environment, deadline)
            figures |= json.loads(out.splitlines()[-1])
    return figures


def as_json(name: str, figures: Figures) -> str:
    line: Figures = {"case": name}
    for key, value in figures.items():
        if isinstance(value, list):
            line[key] = _short(statistics.median(value))
            line[f"{key}_range"] = [_short(min(value)), _short(max(value))]
        else:
            line[key] = _short(value) if isinstance(value, float) else value
    return json.dumps(line)


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def show(results: dict[str, Figures]) -> None:
    def cell(value: list[float] | float | None, form: str) -> str:
        if value is None:
            return ""
        return spread(value, form) if isinstance(value, list) else f"{value:{form}}"

    for group in GROUPS.values():
        rows = {name: results[name] for name in group if name in results}
        keys = [key for key in COLUMNS if any(key in figures for figures in rows.values())]
        if rows:
            cells = {name: [cell(row.get(key), COLUMNS[key][1]) for key in keys] for name, row in rows.items()}
            print_table(["case", *(COLUMNS[key][0] for key in keys)], ([f"`{name}`", *cells[name]] for name in rows))
    for device in {figures["device"] for figures in results.values() if "device" in figures}:
        print(f"On {device}.")
    if rates := [figures["device_gflops"] for figures in results.values() if "device_gflops" in figures]:
        print(f"The product rate is {spread(rates, ',.0f')} GFLOP/s.")


def main() -> int:
    listing = "\n\n".join(f"{group}: {' '.join(cases)}" for group, cases in GROUPS.items())
    command = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("cases", nargs="*", metavar="CASE", help="cases or groups of them; by default all")
    command.add_argument("--json", action="store_true", help="print a line of JSON for each case")
    command.add_argument(
        "--quick", action="store_true", help=f"repeat less, and stop within 8 minutes: {' '.join(QUICK)}"
    )
    options = command.parse_args()
    asked = options.cases or (QUICK if options.quick else GROUPS)
    names = list(dict.fromkeys(name for word in asked for name in GROUPS.get(word, [word])))
    if unknown := [name for name in names if name not in CASES]:
        command.error(f"there is no case {unknown[0]}. Choose from:\n\n{listing}")
    deadline = time.monotonic() + QUICK_SECONDS if options.quick else None
    results = {}
    for name in names:
        print(f"measuring {name}", file=sys.stderr, flush=True)
        try:
            results[name] = measured(name, "quick" if options.quick else "full", deadline)
        except Unmeasured as error:
            print(f"{name} was not measured: {error}", file=sys.stderr, flush=True)
            continue
        if options.json:
            print(as_json(name, results[name]), flush=True)
    if not options.json:
        show(results)
    return 0 if len(results) == len(names) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
