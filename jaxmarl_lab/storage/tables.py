"""Reading the CSV logs of a run folder, which may be in the middle of a write, or have been saved by a spreadsheet."""

import csv
from pathlib import Path

import numpy as np

from envs_native import InputError

INTEGER_COLUMNS = ("step", "seed", "episode")  # in the order by which rows are sorted
Table = dict[str, np.ndarray]


def read_table(path: Path, whole_until: int = -1) -> Table:
    """The columns of a log; none if nothing has been written yet.

    A last line with no newline may have been cut short. It counts only if its step is at most `whole_until`.
    """
    text = path.read_text("utf-8-sig", errors="replace") if path.exists() else ""
    *lines, unended = csv.reader(text.split("\n"))
    header, *rows = [cells for cells in lines if any(cells)] or [[]]
    try:
        if header and "step" not in header:
            raise ValueError("it has no column step, or its cells are not separated by commas")
        if any(name and header.count(name) > 1 for name in header):
            raise ValueError("two of its columns have one name")
        if header and len(unended) == len(header) and float(unended[header.index("step")] or "nan") <= whole_until:
            rows.append(unended)
        return _columns(header, rows)
    except ValueError as error:
        raise InputError(f"{path} is not as it was written ({error}). Restore it, or move it away.") from None


def _columns(header: list[str], rows: list[list[str]]) -> Table:
    for line, row in enumerate(rows, 2):
        if len(row) != len(header):
            raise ValueError(f"line {line} has {len(row)} cells for {len(header)} columns")
    values = np.array([[cell or "nan" for cell in row] for row in rows], float).reshape(len(rows), len(header))
    table = {name: values[:, at] for at, name in enumerate(header) if name}  # pandas' index has no name
    keys = [name for name in INTEGER_COLUMNS if name in table]
    for name in keys:
        if not np.isfinite(table[name]).all():
            raise ValueError(f"a row has no {name}")
        table[name] = table[name].astype(int)
    order = np.lexsort([table[name] for name in reversed(keys)]) if keys else np.empty(0, int)
    return {name: column[order] for name, column in table.items()}
