"""A user's own traffic, from a CSV file as people and spreadsheets save it."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import MAX_AIRCRAFT
from envs_native.settings import InputError, read_text
from envs_native.sheets import DELIMITERS, NUMBER, Row, split_rows

MAX_BYTES = 2_000_000
COLUMNS = ("start_x", "start_y", "goal_x", "goal_y")
NAME_COLUMNS = ("callsign", "name", "flight", "aircraft", "id")
SUMMARY_LABELS = ("total", "totals", "sum", "mean", "average")
UNIT = re.compile(r"[(\[](.*)[)\]]")
NAUTICAL_MILES = ("nm", "nmi", "nauticalmiles")


class Scenario(NamedTuple):
    start: np.ndarray  # [N, 2]
    goal: np.ndarray  # [N, 2]
    names: tuple[str, ...] | None


def read_scenario(path: Path, size: float) -> Scenario:
    """Read one aircraft per row, in NM from the centre of an airspace of half side `size`."""
    text = read_text(path, MAX_BYTES)
    try:
        header, rows = _table(text)
        return _scenario(header, rows, size)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _table(text: str) -> tuple[list[str], list[Row]]:
    """The column names and the rows under them, by the first delimiter that makes sense of the file."""
    tables = [_rows(text, delimiter) for delimiter in DELIMITERS]
    headers = [(rows, at, [_column(cell) for cell in cells]) for rows in tables for at, (_, cells) in enumerate(rows)]
    if not headers:
        raise InputError("the file is empty.")
    rows, at, header = max(headers, key=lambda found: len({*COLUMNS} & {*found[2]}))
    missing = [column for column in COLUMNS if column not in header]
    if len(missing) < len(COLUMNS):
        line, cells = rows[at]
        if missing:
            raise InputError(f"the header on line {line} has no column {' or '.join(missing)}.")
        for name, cell in zip(header, cells, strict=True):
            if name in COLUMNS and header.count(name) > 1:
                raise InputError(f"the header on line {line} has {name} twice.")
            if name in COLUMNS and (unit := UNIT.search(cell)) and _letters(unit[1]) not in NAUTICAL_MILES:
                raise InputError(f"column {cell!r} on line {line} should be in nautical miles (NM).")
        return header, [row for row in rows[at + 1 :] if row[1] != cells]
    # With no header the order of the columns is known only if there is nothing but four numbers in a row.
    for rows in tables:
        if rows and len(rows[0][1]) == len(COLUMNS) and all(NUMBER.fullmatch(cell) for cell in rows[0][1]):
            return list(COLUMNS), rows
    raise InputError(f"found no header with the columns {', '.join(COLUMNS)}.")


def _rows(text: str, delimiter: str) -> list[Row]:
    def is_comment(cells: list[str]) -> bool:
        content = sum(bool(NUMBER.fullmatch(cell.lstrip("# "))) or _column(cell) in COLUMNS for cell in cells)
        return cells[0].startswith("#") and content < len(COLUMNS)

    return [row for row in split_rows(text, delimiter) if not is_comment(row[1])]


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _column(cell: str) -> str:
    """`Start X (NM)` is start_x."""
    name = _letters(UNIT.sub("", cell[:100])).removesuffix("nm")
    return next((column for column in COLUMNS if _letters(column) == name), name)


def _scenario(header: list[str], rows: list[Row], size: float) -> Scenario:
    if not 1 <= len(rows) <= MAX_AIRCRAFT:
        raise InputError(f"it lists {len(rows)} aircraft, and should list 1 to {MAX_AIRCRAFT}.")
    records = []
    for line, cells in rows:
        if len(cells) > len(header):
            raise InputError(
                f"line {line} has {len(cells)} cells for {len(header)} columns. "
                "With decimal commas, separate the cells by semicolons."
            )
        if cells[0].startswith("#"):
            raise InputError(f"line {line} is an aircraft behind a '#'. Remove the line or the '#'.")
        if _letters(cells[0]) in SUMMARY_LABELS:
            raise InputError(f"line {line} is a row of {cells[0]!r}, not an aircraft. Remove it.")
        records.append((line, dict(zip(header, cells, strict=False))))
    values = np.array([[_coordinate(record, name, line, size) for name in COLUMNS] for line, record in records])
    start, goal = values[:, :2], values[:, 2:]
    starts: dict[tuple[float, ...], int] = {}
    for (line, _), here, there in zip(rows, start, goal, strict=True):
        if np.linalg.norm(there - here) <= geo.ARRIVAL_RADIUS:
            raise InputError(f"line {line}: the goal is within {geo.ARRIVAL_RADIUS:g} NM of the start.")
        if (first := starts.setdefault(tuple(here), line)) != line:
            raise InputError(f"lines {first} and {line} start at the same point. Is one a copy?")
    label = next((name for name in NAME_COLUMNS if name in header), None)
    return Scenario(start, goal, tuple(record.get(label, "") for _, record in records) if label else None)


def _coordinate(record: dict[str, str], name: str, line: int, size: float) -> float:
    cell = record.get(name, "")
    if not NUMBER.fullmatch(cell):
        raise InputError(f"line {line}: {name} is {repr(cell[:40]) if cell else 'empty'}, and should be a number.")
    if re.fullmatch(r"[+-]?[1-9]\d?,\d{3}", cell) and abs(float(cell.replace(",", ""))) <= size:
        raise InputError(f"line {line}: {name} is {cell!r}, a fraction or thousands? Write it without the comma.")
    value = float(cell.replace(",", "."))
    if abs(value) > size:
        raise InputError(
            f"line {line}: {name} is {cell}, outside the airspace of ±{size:g} NM. Move it or raise env.size."
        )
    return value
