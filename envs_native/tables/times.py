"""Putting the times that a table states in order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import pairwise

from envs_native.settings import InputError

COARSENESS = ("year", "month", "week", "date", "day", "hour", "minute")
CLOCK = re.compile(r"\d\d?(:\d\d){1,2}")
LOCAL_DATE = re.compile(r"(?!\d{4}-\d\d-\d\d)(\d{4}|\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d?)(?:[ ,T]+(.*))?")
TIME_OF_DAY = re.compile(r"(\d+)(?::(\d\d))?(?::(\d\d(?:\.\d+)?))? ?(?:([AP])M|Z|UTC)?", re.IGNORECASE)

Moment = tuple[str, ...]  # a cell from each column of times


def in_time_order(moments: list[Moment], columns: Sequence[list[str]]) -> list[Moment]:
    """Numbers, ISO dates and times of day are sorted, the coarsest column first. Others keep the file's order.

    `columns` holds the words of their names.
    """
    significance = _coarsest_first(columns)
    try:
        return sorted(moments, key=lambda moment: [_instant(moment[at]) for at in significance])
    except (ValueError, TypeError):
        return moments


def by_calendar(moments: list[Moment], names: Sequence[list[str]]) -> list[Moment] | None:
    """In order, if a column has dates such as 02/01/2024. The file's order stands if some reading of them ascends."""
    columns = [[moment[at] for moment in moments] for at in _coarsest_first(names)]
    dates = next((cells for cells in columns if all(map(LOCAL_DATE.fullmatch, cells))), None)
    if dates is None or len(moments) == 1:
        return None
    found = [match for cell in dates if (match := LOCAL_DATE.fullmatch(cell))]
    others = [[match[4] or "0" for match in found], *(cells for cells in columns if cells is not dates)]
    clocks = [times for cells in others if None not in (times := [_time_of_day(cell) for cell in cells])]
    readings = [list(zip(days, *clocks, strict=True)) for days in _readings([match.groups()[:3] for match in found])]
    if any(keys == sorted(keys) for keys in readings):
        return moments
    orders = {tuple(sorted(range(len(keys)), key=keys.__getitem__)) for keys in readings}
    if len(orders) != 1 or len(set(readings[0])) < len(moments):
        raise InputError(
            f"the order of its dates, such as {dates[0]!r} and {dates[1]!r}, depends on how they are read: day or "
            "month first, and at what time of day. Write them year first, as in 2024-01-31 or 2024-01-31 18:00."
        )
    return [moments[at] for at in orders.pop()]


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


def _coarsest_first(columns: Sequence[list[str]]) -> list[int]:
    ranks = [next((at for at, word in enumerate(COARSENESS) if word in names), len(COARSENESS)) for names in columns]
    return sorted(range(len(columns)), key=ranks.__getitem__)


def _readings(dates: list[tuple[str, ...]]) -> list[list[date]]:
    """Day first, month first and year first, as far as every date can be read so."""
    numbers = [[int(part) for part in parts] for parts in dates]
    readings = []
    firsts, _, lasts = zip(*numbers, strict=True)
    may_lead = min(firsts) > 99 or (max(firsts) - min(firsts) <= 1 and len(set(lasts)) > 1)
    for year, month, day in [(2, 1, 0), (2, 0, 1), (0, 1, 2)][: 2 + may_lead]:
        with suppress(ValueError):
            readings.append([date(_full_year(parts[year]), parts[month], parts[day]) for parts in numbers])
    return readings


def _full_year(year: int) -> int:
    return year if year > 99 else 1970 + (year - 70) % 100


def _time_of_day(cell: str) -> tuple[float, ...] | None:
    if not (found := TIME_OF_DAY.fullmatch(cell)):
        return None
    hour, minute, second = (float(part or 0) for part in found.groups()[:3])
    return (hour % 12 + 12 * (found[4] in "Pp") if found[4] else hour), minute, second


def _instant(cell: str) -> object:
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return float(cell)
    if CLOCK.fullmatch(cell):
        return [int(part) for part in cell.split(":")]
    return datetime.fromisoformat(cell)
