"""What the benchmarks share: timed training commands and Markdown tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="finished runs in it are reused")
    result.add_argument("--seeds", type=int, default=seeds)
    return result


def train(folder: Path, *arguments: str, environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Run the train command in a process of its own: its summary, with its `wall_seconds` and `peak_bytes`."""
    record = folder / "benchmark.json"
    if not record.exists():
        command = [sys.executable, "-m", "jaxmarl_lab.train", *arguments, f"out={folder}"]
        print("running", *command[3:], file=sys.stderr, flush=True)
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, **(environment or {})})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"The run in {folder} failed.")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        record.write_text(json.dumps({"wall_seconds": time.perf_counter() - began, "peak_bytes": peak}))
    return json.loads((folder / "summary.json").read_text()) | json.loads(record.read_text())


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
