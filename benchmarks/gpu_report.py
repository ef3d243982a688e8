"""What a GPU has to show, measured within 8 minutes on the one that JAX finds. The table goes into docs/gpu.md.

Each check runs in processes of its own. One that fails or runs out of time says so in its row.
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import ROOT, Figures, Unmeasured, output_of, table
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.tables import read_table

SECONDS = 470
PAGE = ROOT / "docs" / "gpu.md"
PLACE = re.compile(r"(<!-- make gpu-report -->\n).*?(<!-- end -->)", re.DOTALL)
PEERS = ("ippo_rnn_spread", "qmix_3m")
SMALL = ("env.num_aircraft=6", "env.size=40", "algo.num_envs=4", "algo.batch_size=8", "algo.warmup_steps=0")
DEVICE = "import jax; print(jax.default_backend(), f'{jax.devices()[0].device_kind}, jax {jax.__version__}')"
ACT_EXPORTED = """
import sys, numpy as np
sys.path.insert(0, sys.argv[1])
from exported.policy import Policy
policy = Policy()
inputs = np.random.default_rng(0).normal(size=(4, 3, 14))
print("".join(str(int(action)) for seen in inputs for action in policy.act(policy.init(seed=0), features=seen)[1]))
"""


class Row(NamedTuple):
    check: str
    target: str
    measured: str
    met: bool | None


@dataclass
class Report:
    folder: Path
    jaxmarl: Path | None
    rehearsal: bool
    deadline: float | None

    @property
    def dgn(self) -> tuple[str, ...]:
        return ("algo=dgn", *SMALL, "steps=256", "episodes=4") if self.rehearsal else ("algo=dgn",)

    def python(self, *arguments: object, cache: str = "cache", **environment: str) -> str:
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(self.folder / cache), **environment}
        return output_of([sys.executable, *map(str, arguments)], environment, self.deadline)

    def figures(self, *arguments: object) -> Figures:
        return json.loads(self.python(*arguments).splitlines()[-1])

    def train(self, name: str, *keys: str, cache: str = "cache") -> Figures:
        """The run's `timing`, with the whole command's seconds."""
        began = time.perf_counter()
        self.python("-m", "jaxmarl_lab.train", *keys, "hardware=gpu", f"out={self.folder / name}", cache=cache)
        return self.read(f"{name}/summary.json")["timing"] | {"wall_seconds": time.perf_counter() - began}

    def read(self, name: str) -> Figures:
        return json.loads((self.folder / name).read_text())

    def seeds(self) -> Iterator[Row]:
        count = 2 if self.rehearsal else 64
        many = self.train("many", *self.dgn, f"seeds={count}", cache="empty")
        wall = many["wall_seconds"]
        yield Row(f"{count} DGN seeds, the whole command with compiling", "under 60 s", f"{wall:.0f} s", wall < 60)
        for name, key, most in (("checkpoints", "checkpoint_seconds", 0.05), ("evaluation", "evaluate_seconds", 0.2)):
            yield Row(f"its share in {name}", f"under {most:.0%}", f"{many[key] / wall:.1%}", many[key] / wall < most)
        one = self.train("one", *self.dgn)["train_seconds"]
        ratio = many["train_seconds"] / one
        yield Row("its training time over one seed's", "at most 2", f"{ratio:.2f}, of {one:.1f} s", ratio <= 2)

    def airspace(self) -> Iterator[Row]:
        rate = self.rate("env_airspace", 1)
        yield Row("airspace steps a second", "30 million", f"{rate:,.0f}", rate >= 30e6)

    def resume(self) -> Iterator[Row]:
        """A run that is stopped at an evaluation in the middle of the one-seed run's."""
        whole = RunFolder(self.folder / "one").read_config()["steps"]  # the schedules' length, which is not rounded
        steps = read_table(self.folder / "one" / "metrics.csv")["step"]
        keys = [key for key in self.dgn if not key.startswith("steps=")]
        self.train("resumed", *keys, f"steps={int(steps[len(steps) // 2])}", f"schedule_steps={whole}")
        self.python("-m", "jaxmarl_lab.train", f"resume={self.folder / 'resumed'}", f"steps={whole}")
        names = "train.csv", "metrics.csv", "latest_episodes.csv"
        unbroken, resumed = ([(self.folder / run / name).read_bytes() for name in names] for run in ("one", "resumed"))
        same = unbroken == resumed
        yield Row(
            "a resumed run's logs beside an unbroken one's", "the same bits", "the same" if same else "others", same
        )

    def checkpoint(self) -> Iterator[Row]:
        out = self.folder / "on_cpu.json"
        self.python("-m", "jaxmarl_lab.evaluate", f"run={self.folder / 'one'}", f"out={out}", JAX_PLATFORMS="cpu")
        here, there = (self.read(name)["metrics"]["return"]["mean"] for name in ("one/summary.json", out.name))
        close = abs(here - there) <= 0.02 * abs(here)
        yield Row("that run's return, opened on a CPU", f"{here:.2f}, within 2%", f"{there:.2f}", close)

    def export(self) -> Iterator[Row]:
        self.train("team", "algo=ippo", "env=spread", "steps=131072")
        self.python("-m", "jaxmarl_lab.export", f"run={self.folder / 'team'}", f"out={self.folder / 'exported'}")
        here = self.python("-c", ACT_EXPORTED, self.folder).strip()
        there = self.python("-c", ACT_EXPORTED, self.folder, JAX_PLATFORMS="cpu").strip()
        yield Row("an exported policy's actions", f"a CPU's, {there}", here, here == there and len(set(here)) > 1)

    def bridge(self) -> Iterator[Row]:
        cost = float(self.python("-c", "from benchmarks import bridge; print(min(bridge.milliseconds(0, 3)))"))
        yield Row("a step of a simulator on the host", "it runs", f"{cost:.2f} ms", True)

    def peers(self) -> Iterator[Row]:
        if not self.jaxmarl:
            raise Unmeasured("it needs JAXMARL=a checkout")
        seeds, iterations = (1, 1) if self.rehearsal else (16, 30)
        for case in PEERS:
            peer = "-m", "benchmarks.jaxmarl_peer", self.jaxmarl, case, "--seeds", seeds, "--iterations", iterations
            theirs = self.figures(*peer)["env_steps_per_s"]
            ratio = self.rate(case, seeds) / theirs
            measured = f"{ratio:.2f}, of {theirs:,.0f} a second"
            yield Row(f"`{case}` with {seeds} seeds, over JaxMARL's rate", "at least 2", measured, ratio >= 2)

    def rate(self, case: str, seeds: int) -> float:
        return statistics.median(
            self.figures("-m", "benchmarks.measure", case, "quick", "cold", seeds)["env_steps_per_s"]
        )


CHECKS: dict[str, Callable[[Report], Iterator[Row]]] = {
    check.__name__: check
    for check in (
        Report.seeds,
        Report.airspace,
        Report.resume,
        Report.checkpoint,
        Report.export,
        Report.bridge,
        Report.peers,
    )
}


def rows_of(report: Report) -> Iterator[Row]:
    for name, check in CHECKS.items():
        print(f"measuring {name}", file=sys.stderr, flush=True)
        try:
            yield from check(report)
        except (Unmeasured, FileNotFoundError) as error:
            yield Row(name, "", f"not measured: {error}".replace("|", "/").replace(str(report.folder), "."), None)


def passed(rows: Iterable[Row], report: Report) -> bool:
    """Every check that was asked for has met its target, or in a rehearsal has given a figure."""
    asked = [row for row in rows if report.jaxmarl or row.check != Report.peers.__name__]
    return all(row.met is not None if report.rehearsal else row.met for row in asked)


def with_table(page: str, text: str) -> str:
    return PLACE.sub(lambda found: f"{found[1]}\n{text}\n{found[2]}", page)


def main() -> int:
    command = argparse.ArgumentParser("python -m benchmarks.gpu_report", description=__doc__)
    command.add_argument("--jaxmarl", type=Path, metavar="CHECKOUT", help="of JaxMARL, to time its baselines")
    command.add_argument("--rehearse", action="store_true", help="small, on any device, and only printed")
    options = command.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        deadline = None if options.rehearse else time.monotonic() + SECONDS
        report = Report(Path(folder), options.jaxmarl and options.jaxmarl.absolute(), options.rehearse, deadline)
        backend, device = report.python("-c", DEVICE).strip().split(" ", 1)
        if backend != "gpu" and not options.rehearse:
            command.error("JAX finds no GPU. It needs the cuda extra and NVIDIA's driver.")
        rows = list(rows_of(report))
    verdicts = {True: "yes", False: "**no**", None: ""}
    text = f"On {device}:\n\n" + table(Row._fields, [(*row[:3], verdicts[row.met]) for row in rows])
    print(text)
    if not options.rehearse:
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), text), "utf-8")
    return int(not passed(rows, report))


if __name__ == "__main__":
    sys.exit(main())
