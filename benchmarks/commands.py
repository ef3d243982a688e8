"""Timing the train command from outside, so that imports, evaluations and checkpoints all count."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.cases import CommandCase, RaceCase
from benchmarks.common import Effort, Figures, peak_bytes
from jaxmarl_lab.storage.tables import read_table

WINDOW = 40_000  # env steps over which a race's win rate is averaged


def command(case: CommandCase, effort: Effort, cache: Path) -> Figures:
    """A start is timed to the line with which the command announces its first training step."""
    with tempfile.TemporaryDirectory() as place:
        wall, peak = _watch(case.words, Path(place, "run"), cache, lambda: False)
        timing = json.loads(Path(place, "run", "summary.json").read_text())["timing"]
        rows = read_table(Path(place, "run", "timing.csv"))
        starts = [_start(case.words, Path(place, str(number)), cache) for number in range(effort.starts)]
    return {
        "env_steps_per_s": (np.diff(rows["step"]) / np.diff(rows["train_seconds"])).tolist(),
        "compile_s": timing["compile_seconds"],
        "wall_s": wall,
        "second_start_s": starts,
        "peak_mb": peak / 1e6,
    }


def race(case: RaceCase, effort: Effort) -> Figures:
    """A start for each seed."""
    seconds, steps = zip(*(_race_of(case, seed) for seed in range(effort.starts)), strict=True)
    return {"env_steps_per_s": np.divide(steps, seconds).tolist(), "wall_s": list(seconds), "env_steps": list(steps)}


def first_reached(steps: np.ndarray, win_rates: np.ndarray, goal: float) -> int | None:
    """The first of `steps` by which the rows of the last WINDOW steps average `goal` or more."""
    for step in steps[steps >= WINDOW]:
        recent = win_rates[(steps <= step) & (steps > step - WINDOW) & ~np.isnan(win_rates)]
        if len(recent) and recent.mean() >= goal:
            return int(step)
    return None


def _race_of(case: RaceCase, seed: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place, "run")

        def reached() -> int | None:
            rows = read_table(folder / "train.csv")
            return first_reached(rows["step"], rows["win_rate"], case.win_rate) if rows else None

        seconds = _watch(f"{case.words} seed={seed}", folder, Path(place, "cache"), reached)[0]
        if not (steps := reached()):
            raise RuntimeError(f"seed {seed} ended after {seconds:.0f} s, below a win rate of {case.win_rate}")
    return seconds, steps


def _start(words: str, folder: Path, cache: Path) -> float:
    log = folder.with_suffix(".txt")
    return _watch(words, folder, cache, lambda: "training..." in log.read_text("utf-8"))[0]


def _watch(words: str, folder: Path, cache: Path, enough: Callable[[], object]) -> tuple[float, int]:
    """Run until the command ends or has done `enough`: its seconds, and the peak bytes of any command so far."""
    arguments = [sys.executable, "-m", "jaxmarl_lab.train", *words.split(), f"out={folder}"]
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    log = folder.with_suffix(".txt")
    with log.open("w") as out, subprocess.Popen(arguments, stdout=out, env=environment) as process:
        try:
            while process.poll() is None and not enough():
                time.sleep(0.1)
            if process.returncode:
                raise RuntimeError(f"the train command ended with status {process.returncode}")
            seconds = time.perf_counter() - began
        finally:
            process.kill()
    return seconds, peak_bytes(children=True)
