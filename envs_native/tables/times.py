"""Putting the times that a table states in order."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

COARSENESS = ("year", "month", "week", "date", "day", "hour", "minute")
CLOCK = re.compile(r"\d\d?(:\d\d){1,2}")

Moment = tuple[str, ...]  # a cell from each column of times


def in_time_order(moments: list[Moment], columns: Sequence[list[str]]) -> list[Moment]:
    """Numbers, ISO dates and times of day are sorted, the coarsest column first. Others keep the file's order.

    `columns` holds the words of their names.
    """
    ranks = [next((at for at, word in enumerate(COARSENESS) if word in names), len(COARSENESS)) for names in columns]
    significance = sorted(range(len(columns)), key=ranks.__getitem__)
    try:
        return sorted(moments, key=lambda moment: [_instant(moment[at]) for at in significance])
    except (ValueError, TypeError):
        return moments


def round_the_clock(moments: list[Moment], columns: Sequence[list[str]]) -> list[Moment] | None:
    """Times of day with no date, if they run one way in steps of less than half a day, perhaps past midnight."""
    if len(columns) != 1:
        return None
    cells = [f"{cell}:00" if "hour" in columns[0] and cell.isdecimal() else cell for (cell,) in moments]
    if not all(map(CLOCK.fullmatch, cells)):
        return None
    hours = [sum(int(part) / 60**at for at, part in enumerate(cell.split(":"))) for cell in cells]
    steps = [(later - earlier) % 24 for earlier, later in pairwise(hours)]
    if all(step < 12 for step in steps):
        return moments
    return moments[::-1] if len(steps) > 1 and all(step > 12 for step in steps) else None


def is_dated(stamp: str) -> bool:
    """An ISO date or a Unix time, and no mere count."""
    return bool(re.match(r"\d{4}-\d\d-\d\d|1\d{9}", stamp))


def _instant(cell: str) -> object:
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return float(cell)
    if CLOCK.fullmatch(cell):
        return [int(part) for part in cell.split(":")]
    return datetime.fromisoformat(cell)
