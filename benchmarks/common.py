"""What the benchmarks share: timing, whole training commands, and Markdown tables."""

import argparse
import json
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any, NamedTuple

Figures = dict[str, Any]
"""What a case or a run gave, by name. A figure that was repeated is the list of its values."""


class Effort(NamedTuple):
    seconds: float  # of each repeat, or one call if that takes longer
    repeats: int
    starts: int  # of a whole command


ROOT = Path(__file__).parents[1]
EFFORTS = {"full": Effort(2.0, 5, 3), "quick": Effort(0.4, 3, 1)}
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Unmeasured(Exception):
    pass


def output_of(arguments: list[str], environment: dict[str, str], deadline: float | None) -> str:
    """What a process prints. Raises Unmeasured if it fails, or has not ended by that `time.monotonic`."""
    process = Popen(arguments, cwd=ROOT, env=environment, start_new_session=True, stdout=PIPE, stderr=PIPE, text=True)
    with process:
        try:
            out, err = process.communicate(timeout=deadline and max(0.0, deadline - time.monotonic()))
        except TimeoutExpired:
            raise Unmeasured("the time ran out") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any command that it has started
    if process.returncode:
        raise Unmeasured(" ".join(err.strip().splitlines()[-2:]) or f"its process ended with {process.returncode}")
    return out


def timings(work: Callable[[], object], seconds: float, repeats: int) -> list[float]:
    """The seconds of a call of `work` in each repeat, the device's included, after one call that warms it up."""
    import jax

    def once(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            jax.block_until_ready(work())
        return (time.perf_counter() - began) / count

    once(1)
    count = max(1, round(seconds / once(1)))
    return [once(count) for _ in range(repeats)]


def peak_bytes(children: bool = False) -> int:
    """The most memory that this process has held, or the largest of its ended children."""
    return resource.getrusage(resource.RUSAGE_CHILDREN if children else resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT


def parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="finished runs in it are reused")
    result.add_argument("--seeds", type=int, default=seeds)
    return result


def train(folder: Path, *arguments: str, environment: Mapping[str, str] | None = None) -> Figures:
    """Run the train command in a process of its own: its summary, with its `wall_seconds` and `peak_bytes`."""
    record = folder / "benchmark.json"
    if not record.exists():
        command = [sys.executable, "-m", "jaxmarl_lab.train", *arguments, f"out={folder}"]
        print("running", *command[3:], file=sys.stderr, flush=True)
        began = time.perf_counter()
        process = Popen(command, stdout=DEVNULL, env={**os.environ, **(environment or {})})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"The run in {folder} failed.")
        peak = usage.ru_maxrss * RSS_UNIT
        record.write_text(json.dumps({"wall_seconds": time.perf_counter() - began, "peak_bytes": peak}))
    return json.loads((folder / "summary.json").read_text()) | json.loads(record.read_text())


def spread(values: list[float], form: str) -> str:
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(table(header, rows), flush=True)
