"""Reading the CSV logs of a run folder, which may be in the middle of a write."""

import csv
from pathlib import Path

import numpy as np

from envs_native import InputError

INTEGER_COLUMNS = ("seed", "step", "episode")


def complete_lines(path: Path) -> list[str]:
    """The lines of a log, less a last one that a crash cut short."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines(keepends=True) if path.exists() else []
    return [line for line in lines if line.endswith("\n") and line.strip()]


def read_table(path: Path) -> dict[str, np.ndarray]:
    """The columns of a log; none if nothing has been written yet."""
    header, *rows = list(csv.reader(complete_lines(path))) or [[]]
    try:
        if header and "step" not in header:
            raise ValueError("it has no column step")
        for line, row in enumerate(rows, 2):
            if len(row) != len(header):
                raise ValueError(f"line {line} has {len(row)} cells for {len(header)} columns")
        values = np.array(rows, float).reshape(len(rows), len(header))
    except ValueError as error:
        raise InputError(f"{path} is not as it was written ({error}). Restore it, or move it away.") from None
    return {name: values[:, at].astype(int if name in INTEGER_COLUMNS else float) for at, name in enumerate(header)}
