"""Columns of levels, speeds, times, latitudes and longitudes, in whichever unit they state."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from envs_native.airspace.files import atmosphere
from envs_native.airspace.files.plans import MAX_DAYS
from envs_native.settings import InputError
from envs_native.tables.columns import BRACKETS, Table, key, words
from envs_native.tables.numbers import Numbers, is_number, split_unit
from envs_native.tables.units import Measure, UnitSize

FEET_IN = {"ft|feet|foot": 1.0, "m|met(re|er)s?": 1 / 0.3048, "km": 1000 / 0.3048, "fl|hft": 100.0}
KNOTS_IN = {
    "kts?|kn|knots?|ktas|nm/h": 1.0,
    "km/?h|kph": 1 / 1.852,
    "m/s|mps|ms": 3600 / 1852,
    "mph": 1609.344 / 1852,
    "nm/min": 60.0,
}
SECONDS_IN = {"s|secs?|seconds?": 1.0, "mins?|minutes?": 60.0, "h|hrs?|hours?": 3600.0, "ms|milliseconds?": 1e-3}
FLIGHT_LEVEL = re.compile(r"FL? ?(\d{1,3})", re.IGNORECASE)
MACH = re.compile(r"M(?:ach)? ?(0?[.,]\d+)", re.IGNORECASE)
CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:Z|UTC|([AP])M)?", re.IGNORECASE)
HEMISPHERE = re.compile(r"([NESW]?) ?([^A-Z°]+)°? ?([NESW]?)", re.IGNORECASE)
MISSING = re.compile(r"|-|nan|nat|n/?a|null|none", re.IGNORECASE)
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){1,2}")
COMPACT_CLOCK = re.compile(r"([1-9]|1\d|2[0-3])([0-5]\d){1,2}")
UNIX_TIMES = 1e8  # and above; a time of 10¹¹ or more is in a finer unit than seconds
SERIAL_DAYS = 36_526  # a spreadsheet's number for the first day of 2000


def size_in(units: Mapping[str, float]) -> UnitSize:
    def size_of(unit: str, expected: bool) -> float | None:
        if not expected and len(unit) == 1:
            return None
        return next((size for names, size in units.items() if re.fullmatch(names, unit.lower().strip("."))), None)

    return size_of


def _measure(units: Mapping[str, float], subjects: str, example: str, default: float) -> Measure:
    every = r"(position|coordinate|coord|location|altitude|level|height|speed|time|separation|wind)s?|alt|x|y|xy"
    return Measure(
        size_in(units), re.compile(subjects), re.compile(f"(?!(?:{subjects})$)(?:{every})"), example, default
    )


ALTITUDES = _measure(FEET_IN, r"(altitude|level|height)s?|alt", "Altitudes in ft", 1.0)
SPEEDS = _measure(KNOTS_IN, r"speeds?", "Speeds in kt", 1.0)
TIMES = _measure(SECONDS_IN, r"times?", "Times in minutes", 60.0)


def without_unit(name: str) -> str:
    """The key of a column's name, less a unit at its end: `altitude_ft` is altitude."""
    parts = re.split(r"[\s_]+", BRACKETS.sub("", name[:100]).strip())
    parts = parts if len(parts) > 1 else words(name)
    units = (FEET_IN, KNOTS_IN, SECONDS_IN, {"deg|degrees?|utc": 1.0})
    if len(parts) > 1 and parts[-1].lower() != "fl" and any(size_in(known)(parts[-1], True) for known in units):
        return key("".join(parts[: -2 if parts[-2].lower() == "in" else -1]))
    return key(name)


def stated_unit(table: Table, at: int, measure: Measure) -> float | None:
    """In the column's name, or else in a title that names what it measures."""
    name = table.header.cells[at]
    if (bracket := BRACKETS.search(name)) and not re.fullmatch(r"(?i)utc|z|hh?:mm(:ss)?", bracket[1].strip()):
        if not (size := measure.size_of(bracket[1].strip().removeprefix("in "), True)):
            raise InputError(f"the unit of column {name!r} on line {table.header.line} is not known.")
        return size
    if without_unit(name) != key(name):
        last = re.split(r"[\s_]+", name.strip())[-1]
        return measure.size_of(last, True) or measure.size_of(words(name)[-1], True)
    notes = [note for note in table.notes if any(map(measure.subjects.fullmatch, words(" ".join(note.cells))))]
    return table._replace(notes=notes).titled_unit(at, measure)


def lacks_unit(table: Table, at: int) -> bool:
    """Neither the column of altitudes nor any of its cells states one."""
    cells = set(table.column(at))
    return not stated_unit(table, at, ALTITUDES) and all(is_number(cell) or MISSING.fullmatch(cell) for cell in cells)


def read_column(table: Table, at: int, read: Callable[[str], float], optional: bool = False) -> np.ndarray:
    """An `optional` cell that is empty gives NaN. The message of an error in `read` continues "the speed ..."."""
    known: dict[str, float] = {}
    cells = table.column(at)
    for row, cell in zip(table.rows, cells, strict=True):
        try:
            if cell not in known:
                known[cell] = math.nan if optional and MISSING.fullmatch(cell) else read(cell)
        except InputError as error:
            raise InputError(f"line {row.line}: {table.header.cells[at]} {error}.") from None
    return np.array([known[cell] for cell in cells])


def signed(numbers: Numbers, cell: str, hemispheres: str) -> float:
    """A number, which is negative with the second of the `hemispheres`."""
    parts = None if is_number(cell) else HEMISPHERE.fullmatch(cell)
    side = (parts[1] + parts[3]).upper() if parts else ""
    value = numbers.read(parts[2].strip() if parts and side in ("", *hemispheres) else cell)
    return -abs(value) if side == hemispheres[1] else value


def degrees(table: Table, at: int, hemispheres: str, optional: bool = False) -> np.ndarray:
    """Latitudes for the `hemispheres` NS, or longitudes for EW."""
    numbers = table.numbers([at], literal=True)
    most = 90 if hemispheres == "NS" else 360

    def read(cell: str) -> float:
        if abs(value := signed(numbers, cell, hemispheres)) > most:
            raise InputError(f"is {cell[:40]}, and should be in degrees from -{most} to {most}")
        return value

    return read_column(table, at, read, optional)


def feet(table: Table, at: int, default: float | None, optional: bool = False) -> np.ndarray:
    """With no `default` unit, small numbers are flight levels and the others feet."""
    numbers = table.numbers([at], literal=False)
    unit = stated_unit(table, at, ALTITUDES) or default

    def read(cell: str) -> float:
        if level := FLIGHT_LEVEL.fullmatch(cell):
            return 100.0 * int(level[1])
        value, own = _number_and_unit(cell, numbers, ALTITUDES, largest=1e5)
        size = own or unit or (100.0 if value <= 700 else 1.0)
        if size in (1, 100):
            return value * size
        # Metric levels, which are 300 m apart, are flown as the nearest in feet. Other metres were rounded from feet.
        step = 500 if round(value * size * 0.3048, 3) % 100 == 0 else 10
        return step * round(value * size / step)

    return read_column(table, at, read, optional)


def knots(table: Table, at: int, altitudes: np.ndarray) -> np.ndarray:
    """True airspeeds, also from Mach numbers and from calibrated airspeeds."""
    name = table.header.cells[at]
    numbers = table.numbers([at], literal=False)
    is_mach = "mach" in name.lower()
    unit = None if is_mach else stated_unit(table, at, SPEEDS)

    def read(cell: str) -> float:
        if mach := MACH.fullmatch(cell):
            return float(mach[1].replace(",", "."))
        value, own = _number_and_unit(cell, numbers, SPEEDS, largest=2000)
        if is_mach and value >= 2:
            raise InputError(f"is {cell[:40]}, and should be a Mach number such as 0.78")
        return value * (own or unit or 1.0)

    speeds = []
    for value, altitude in zip(read_column(table, at, read), altitudes, strict=True):
        if value < 2 and not unit:
            value *= atmosphere.speed_of_sound(altitude)
        elif without_unit(name) in ("cas", "ias"):
            value = atmosphere.true_from_calibrated(min(value, 1e4), min(altitude, 1e5))
        speeds.append(value)
    return np.array(speeds)


def seconds(table: Table, at: int, default: float) -> np.ndarray:
    """From ISO dates, Unix times, times of day, or numbers, which are in the unit `default` if they state none."""
    numbers = table.numbers([at], literal=False)
    unit = stated_unit(table, at, TIMES)
    forms = set()

    def read(cell: str) -> float:
        if clock := CLOCK.fullmatch(cell):
            forms.add("times of day")
            hour = int(clock[1]) % 12 + 12 * (clock[4] in "Pp") if clock[4] else int(clock[1])
            return 3600 * hour + 60 * int(clock[2]) + float(clock[3] or 0)
        if COMPACT_DATE.fullmatch(cell):
            cell = f"{cell[:4]}-{cell[4:6]}-{cell[6:8]} {cell[8:]}"
        if re.match(r"\d{4}[-/]\d\d[-/]\d\d", cell):
            forms.add("dates")
            with suppress(ValueError):
                moment = datetime.fromisoformat(cell.removesuffix(" UTC").replace("/", "-"))
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if re.match(r"\d+([/.-])\d+\1\d+", cell):
            raise InputError(f"is {cell[:40]!r}. Write dates year first, as in 2024-01-31 18:00")
        value, own = _number_and_unit(cell, numbers, TIMES)
        if value >= UNIX_TIMES:
            forms.add("dates")
            return value / 1000 ** max(0, int(math.log10(value) - 8) // 3)
        if re.fullmatch(r"0\d{3}", cell):
            raise InputError(
                f"is {cell!r}, a time of day or a number? Write it as {cell[:2]}:{cell[2:]}, or with no zero"
            )
        forms.add("plain numbers")
        return value * (own or unit or default)

    found = read_column(table, at, read)
    if len(forms) > 1:
        raise InputError(f"column {table.header.cells[at]!r} mixes {' and '.join(sorted(forms))}. Keep to one form.")
    if forms == {"times of day"} and np.diff(np.sort(found)).max(initial=0) > 16 * 3600 and found.max() < 86_400:
        raise InputError(f"the times in {table.header.cells[at]!r} may run past midnight. Give them their dates.")
    cells = set(table.column(at))
    if not unit and len(cells) > 1 and all(map(COMPACT_CLOCK.fullmatch, cells)):
        raise InputError(
            f"the numbers in {table.header.cells[at]!r}, such as {max(cells)}, may be times of day. "
            "Write those as in 18:30, or put the numbers' unit in the column's name."
        )
    days = found / default
    if forms == {"plain numbers"} and not unit and days.min() > SERIAL_DAYS and 0 < np.ptp(days) < MAX_DAYS:
        raise InputError(
            f"the numbers in {table.header.cells[at]!r} may be a spreadsheet's dates. "
            "Save them as in 2024-01-31 18:00, or put their unit in the column's name."
        )
    return found


def _number_and_unit(
    cell: str, numbers: Numbers, measure: Measure, largest: float = math.inf
) -> tuple[float, float | None]:
    number, unit = split_unit(cell)
    size = measure.size_of(unit, True) if unit else None
    value = numbers.read(cell if unit and not size else number, largest)
    if not math.isfinite(value):
        raise InputError(f"is {cell[:40]!r}, which is too large")
    return value, size
