"""A run's CSV logs and TensorBoard events."""

import csv
import io
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmarl_lab.analysis.tables import complete_lines, read_table
from jaxmarl_lab.runner.episodes import Results
from jaxmarl_lab.runner.files import write_text
from jaxmarl_lab.runner.tracking import Tracker

Row = Mapping[str, Any]
TABLES = ("metrics.csv", "episodes.csv", "train.csv", "timing.csv")
CHARTED = {"metrics.csv": "evaluation", "train.csv": "train"}


class Logs:
    """Rows reach the disk before the checkpoint that follows them does, so a checkpoint is never ahead of its logs."""

    def __init__(self, folder: Path, step: int | None, tracker: Tracker | None = None) -> None:
        """Open the logs as they stood at the checkpoint of `step`, or empty. Later rows will be written again."""
        self._folder, self._tracker = folder, tracker
        self._events: dict[int, Any] = {}
        for stale in folder.glob("tensorboard/seed_*/events.out.tfevents.*"):
            stale.unlink()
        for name in TABLES:
            if step is None:
                (folder / name).unlink(missing_ok=True)
            elif (folder / name).exists():
                columns = read_table(folder / name)
                kept = np.flatnonzero(columns.get("step", np.empty(0)) <= step)
                lines = complete_lines(folder / name)
                write_text(folder / name, "".join(lines[:1] + [lines[1 + row] for row in kept]))
                rows = ({key: column[row] for key, column in columns.items()} for row in kept)
                self._chart(name, rows, tracker if tracker and tracker.is_new else None)

    def append(self, name: str, rows: list[Row]) -> None:
        with (self._folder / name).open("a", encoding="utf-8", newline="") as file:
            file.write(as_csv(rows, header=file.tell() == 0))
            file.flush()
            os.fsync(file.fileno())
        self._chart(name, rows, self._tracker)

    def close(self) -> None:
        for writer in self._events.values():
            writer.close()
        if self._tracker:
            self._tracker.close()

    def _chart(self, name: str, rows: Iterable[Row], tracker: Tracker | None) -> None:
        for row in rows if name in CHARTED else ():
            seed, step = int(row["seed"]), int(row["step"])
            scalars = {
                f"{CHARTED[name]}/{key}": float(value)
                for key, value in row.items()
                if key not in ("seed", "step") and not np.isnan(value)
            }
            values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
            self._emit(seed, step=step, summary={"value": values})
            if tracker:
                tracker.log(seed, step, scalars)

    def _emit(self, seed: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event  # here, since the import would delay the first training step
        from tensorboardX.record_writer import RecordWriter

        if seed not in self._events:
            folder = self._folder / "tensorboard" / f"seed_{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            self._events[seed] = RecordWriter(str(folder / f"events.out.tfevents.{int(time.time())}"))
            self._emit(seed, file_version="brain.Event:2")
        self._events[seed].write(Event(wall_time=time.time(), **content).SerializeToString())
        self._events[seed].flush()


def as_csv(rows: Sequence[Row], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header and rows:
        writer.writerow(rows[0])
    writer.writerows(
        [value if isinstance(value, int | str) else f"{value:.8g}" for value in row.values()] for row in rows
    )
    return text.getvalue()


def seed_rows(seeds: Mapping[int, int], step: int, columns: Mapping[str, np.ndarray]) -> list[Row]:
    """A row for each of `seeds`, which maps a place on the seed axis to the seed's value."""
    return [
        {"seed": seed, "step": step, **{name: values[place] for name, values in columns.items()}}
        for place, seed in seeds.items()
    ]


def episode_rows(seeds: Mapping[int, int], steps: np.ndarray, results: Results) -> list[Row]:
    """A row for each seed and episode; `steps` [seeds] says how long the weights had trained."""
    return [
        {"seed": seed, "step": int(steps[place]), "episode": episode}
        | {name: values[place, episode] for name, values in results.items()}
        for place, seed in seeds.items()
        for episode in range(results["return"].shape[1])
    ]
