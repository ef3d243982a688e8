"""A run's CSV logs and TensorBoard events."""

import csv
import io
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxmarl_lab.storage.files import write_text
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.storage.tracking import Tracker

Row = Mapping[str, Any]
TABLES = ("metrics.csv", "episodes.csv", "train.csv", "timing.csv")
CHARTED = {"metrics.csv": "evaluation", "train.csv": "train"}


class Logs:
    """Rows reach the disk before the checkpoint that follows them does, so a checkpoint is never ahead of its logs."""

    def __init__(self, folder: Path, step: int | None, tracker: Tracker | None = None) -> None:
        """Open the logs as they stood at the checkpoint of `step`, or empty. Later rows will be written again."""
        self._folder = folder
        self._tracker = tracker
        self._events: dict[int, Any] = {}
        self._columns: dict[str, list[str]] = {}
        kept = {name: [] if step is None else self._stored(name, step) for name in TABLES}
        for stale in folder.glob("tensorboard/seed_*/events.out.tfevents.*"):
            stale.unlink()
        for name, rows in kept.items():
            self._rewrite(name, rows)
            self._chart(name, rows, tracker if tracker and tracker.is_new else None)

    def append(self, name: str, rows: list[Row]) -> None:
        """Each value goes under its own name, whatever has become of the file's columns."""
        if not rows:
            return
        blank = dict.fromkeys([*rows[0], *self._columns[name]], np.nan)
        filled = [{**blank, **row} for row in rows]
        if list(blank) == self._columns[name]:
            with (self._folder / name).open("a", encoding="utf-8", newline="") as file:
                file.write(as_csv(filled, header=False))
                file.flush()
                os.fsync(file.fileno())
        else:
            self._rewrite(name, [{**blank, **row} for row in self._stored(name, rows[0]["step"])] + filled)
        self._chart(name, rows, self._tracker)

    def _stored(self, name: str, step: int) -> list[Row]:
        table = read_table(self._folder / name, whole_until=step)
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        return [row for cells in rows if (row := dict(zip(table, cells, strict=True)))["step"] <= step]

    def _rewrite(self, name: str, rows: Sequence[Row]) -> None:
        self._columns[name] = list(rows[0]) if rows else []
        if rows:
            write_text(self._folder / name, as_csv(rows))
        else:
            (self._folder / name).unlink(missing_ok=True)

    def close(self) -> None:
        for writer in self._events.values():
            writer.close()
        if self._tracker:
            self._tracker.close()

    def _chart(self, name: str, rows: Iterable[Row], tracker: Tracker | None) -> None:
        for row in rows if name in CHARTED else ():
            seed = int(row["seed"])
            step = int(row["step"])
            scalars = {
                f"{CHARTED[name]}/{key}": float(value)
                for key, value in row.items()
                if key not in ("seed", "step") and not np.isnan(value)
            }
            self._write_events(seed, step, scalars)
            if tracker:
                tracker.log(seed, step, scalars)

    def _write_events(self, seed: int, step: int, scalars: Mapping[str, float]) -> None:
        from tensorboardX import event_file_writer, summary  # here, since that would delay the first training step

        if seed not in self._events:  # a SummaryWriter would start two threads for each seed
            folder = self._folder / "tensorboard" / f"seed_{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            self._events[seed] = event_file_writer.EventsWriter(str(folder / "events"))
        for tag, value in scalars.items():
            event = event_file_writer.event_pb2.Event(
                wall_time=time.time(), step=step, summary=summary.scalar(tag, value)
            )
            self._events[seed].write_event(event)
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


def episode_rows(seeds: Mapping[int, int], steps: np.ndarray, results: Mapping[str, np.ndarray]) -> list[Row]:
    """A row for each seed and episode; `steps` [seeds] says how long the weights had trained."""
    return [
        {"seed": seed, "step": int(steps[place]), "episode": episode}
        | {name: values[place, episode] for name, values in results.items()}
        for place, seed in seeds.items()
        for episode in range(results["return"].shape[1])
    ]
