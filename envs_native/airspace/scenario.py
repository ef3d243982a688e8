"""A user's own traffic, from a table with one aircraft in each row."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import MAX_AIRCRAFT
from envs_native.settings import InputError
from envs_native.tables.columns import BRACKETS, Table, find_table, headed, is_ignored, key, unit_column, words
from envs_native.tables.numbers import is_number, split_unit
from envs_native.tables.rows import Row, Sheet, error_context, read_sheet
from envs_native.tables.units import Measure, unit_in_name

MAX_BYTES = 2_000_000
SHEET_NAMES = ("scenario", "aircraft", "flights", "traffic")
COLUMNS = ("start_x", "start_y", "goal_x", "goal_y")
NAME_COLUMNS = ("callsign", "name", "flight", "aircraft", "id")
SUMMARY_LABELS = ("total", "totals", "sum", "mean", "average")
METRES_IN = {
    "nm|nmi|nautical ?miles?": 1852.0,
    "kms?|kilomet(re|er)s?": 1000.0,
    "m|met(re|er)s?": 1.0,
    "mi|statute ?miles?": 1609.344,
    "ft|feet": 0.3048,
}
UNUSABLE = re.compile(r"miles?|yards?|yds?|cm|mm|deg|degrees?|px|pixels?")
# Words in the names of columns that cannot be flown. One level or one starting time for all changes nothing.
LEVELS_AND_TIMES = re.compile(
    r"fl|[rc]fl|(flight)?level|alt|altitude|height|z|t|(start|entry)?time|timestamp|delay|dep|departure|entry|etd"
    r"|cruise|crz|lvl|spawn|offset|hour|minute|[ea]obt|[ecat]tot|date|day|scenario|episode"
)
LEVEL_OR_TIME = re.compile(r"FL ?\d{2,3}|\d+ ?(ft|kts?)|(.*[ T])?\d\d?:\d\d[\d:.+]* ?(Z|UTC|[AP]M)?", re.IGNORECASE)
MOVEMENTS = re.compile(
    r"(air|ground)?speed|spd|velocity|v[xyz]?|tas|cas|ias|gs|mach|kts?|knots|heading|hdg|track|course|climb|vs|rocd?"
    r"|waypoints?|wpt?|via|route|radius|separation|eta|rta|x|y"
)
# Names of columns that take aircraft out, with the values that leave them in.
SWITCHES = {
    r"(is)?(active|enabled?|included?|inuse|used?|fly)": r"yes|y|true|1(\.0+)?|on|x|active|enabled",
    r"(is)?(inactive|disabled?|excluded?|cancell?ed|skip|ignored?)": r"no|n|false|0(\.0+)?|off|-|",
    r".*(status|state)": r"(?!inactive|disabled|excluded|cancell?ed|off$).*",
}
BLUESKY_COMMAND = re.compile(r"\d+:\d\d:\d\d(\.\d+)?\s*>")

logger = logging.getLogger("jaxmarl_lab")


class Scenario(NamedTuple):
    start: np.ndarray  # [N, 2]
    goal: np.ndarray  # [N, 2]
    names: tuple[str, ...] | None


def read_scenario(path: Path, size: float, ignore: Sequence[str] = ()) -> Scenario:
    """Starts and goals in NM from the centre of an airspace of half side `size`.

    A column that would change the flights is refused, unless `ignore` names it. With "*", only the coordinates, their
    header and the names are read: no other column, and no title.
    """
    with error_context(path):
        table = _table(read_sheet(path, MAX_BYTES, SHEET_NAMES))
        if "*" not in ignore:
            table.refuse_second_header("Give each scenario a file")
        _check_rows(table)
        columns = _coordinate_columns(table)
        _check_other_columns(table, columns, ignore)
        values = _coordinates(table, columns, size, ignore)
        start = values[:, :2]
        goal = values[:, 2:]
        _check_routes(table.rows, start, goal)
    label = next((table.keys.index(name) for name in NAME_COLUMNS if name in table.keys), None)
    return Scenario(start, goal, None if label is None else tuple(table.column(label)))


def _nautical_miles(unit: str, expected: bool) -> float | None:
    if not expected and unit.lower() in ("m", "mi", "ft", "feet"):
        return None
    spelled = unit.lower().replace(".", "")
    return next((metres / 1852 for names, metres in METRES_IN.items() if re.fullmatch(names, spelled)), None)


def _stated_length(unit: str, expected: bool) -> float | None:
    if expected and UNUSABLE.fullmatch(unit.lower()):
        raise InputError(f"positions should be in NM, km, m, ft or mi (statute miles), and are in {unit!r}.")
    return _nautical_miles(unit, expected)


POSITIONS = Measure(
    _stated_length,
    subjects=re.compile(r"positions?|coordinates?|coords?|locations?|starts?|goals?|x|y|xy"),
    others=re.compile(r"(speed|altitude|level|height|elevation|separation|wind)s?|alt|radius|width|wide|visibility"),
    example="Positions in km",
    default=1.0,
)


def _coordinate(name: str) -> tuple[str | None, str]:
    """The coordinate that a column is named for, and any unit after it: `start_x_nm` gives start_x and nm."""
    for column in COLUMNS:
        rest = key(name).removeprefix(key(column))
        if key(name).startswith(key(column)) and (not rest or _nautical_miles(rest.removeprefix("in"), True)):
            return column, rest.removeprefix("in")
    return None, ""


def _table(sheet: Sheet) -> Table:
    if table := find_table(sheet, lambda names: sum(bool(_coordinate(name)[0]) for name in names) > 1, _nautical_miles):
        return table
    rows = [row for row in sheet.rows if not row.is_comment]
    if rows and len(rows[0].cells) == len(COLUMNS) and all(map(is_number, rows[0].cells)):
        return headed(sheet, Row(0, list(COLUMNS), len(COLUMNS)))
    wanted = f"the columns {', '.join(COLUMNS)}"
    for row in rows[:50]:
        if BLUESKY_COMMAND.match(row.cells[0]):
            raise InputError(f"this is a BlueSky scenario, which cannot be read yet. Give a table with {wanted}.")
        if any(word in ("lat", "latitude") for cell in row.cells for word in words(cell)):
            raise InputError(
                "this holds latitudes and longitudes, as ADS-B tracks do, which cannot be read yet. "
                f"Give a row for each aircraft, with {wanted} in NM from the centre."
            )
    raise InputError(f"found no header with {wanted}.")


def _check_rows(table: Table) -> None:
    for note in table.notes:
        if note.is_comment and sum(is_number(cell.lstrip("# ")) for cell in note.cells) >= len(COLUMNS):
            raise InputError(f"line {note.line} is an aircraft behind a '#'. Remove the line or the '#'.")
    for row in table.rows:
        if key(row.filled[0]) in SUMMARY_LABELS:
            raise InputError(f"line {row.line} is a row of {row.filled[0]!r}, not an aircraft. Remove it.")
    if not 1 <= len(table.rows) <= MAX_AIRCRAFT:
        raise InputError(f"it lists {len(table.rows)} aircraft, and should list 1 to {MAX_AIRCRAFT}.")


def _coordinate_columns(table: Table) -> list[int]:
    found = [_coordinate(name)[0] for name in table.header.cells]
    if missing := [column for column in COLUMNS if column not in found]:
        raise InputError(f"the header on line {table.header.line} has no column {' or '.join(missing)}.")
    if repeated := [column for column in COLUMNS if found.count(column) > 1]:
        raise InputError(f"the header on line {table.header.line} has {repeated[0]} twice.")
    return [found.index(column) for column in COLUMNS]


def _check_other_columns(table: Table, coordinates: list[int], ignore: Sequence[str]) -> None:
    unflown = []
    unknown = []
    for at, name in enumerate(table.header.cells):
        cells = set(table.column(at))
        if at in coordinates or cells == {""} or key(name) in ("", *NAME_COLUMNS) or is_ignored(name, ignore):
            continue
        _check_switch(table, at)
        varies = len(cells) > 1
        numeric = all(map(is_number, cells))
        parts = words(name)
        by_name = any(map(LEVELS_AND_TIMES.fullmatch, parts)) or (key(name) == "start" and numeric)
        by_value = all(map(LEVEL_OR_TIME.fullmatch, cells - {""}))
        is_movement = any(map(MOVEMENTS.fullmatch, parts))
        if is_movement or (varies and (by_name or by_value)):
            unflown.append(name)
        elif varies and numeric:
            unknown.append(name)
    if unflown:
        listed = ",".join(name if name.isidentifier() else key(name) for name in unflown)
        raise InputError(
            f"{', '.join(map(repr, unflown))} cannot be flown yet: all aircraft start together, at one level and one "
            f"speed, straight for their goals. To fly them so, set 'env.ignore_columns=[{listed}]'."
        )
    if unknown:
        logger.warning("The scenario's numbers under %s are not read.", ", ".join(map(repr, unknown)))


def _check_switch(table: Table, at: int) -> None:
    name = table.header.cells[at]
    harmless = next((values for names, values in SWITCHES.items() if re.fullmatch(names, key(name))), None)
    for row, cell in zip(table.rows, table.column(at), strict=True):
        if harmless and not re.fullmatch(harmless, cell.lower(), re.DOTALL):
            raise InputError(
                f"line {row.line}: {name!r} is {cell[:40]!r}, but every aircraft that is listed flies. Remove those "
                f"that should not, or set env.ignore_columns={key(name)}."
            )


def _column_unit(table: Table, at: int) -> float | None:
    name = table.header.cells[at]
    own = _nautical_miles(_coordinate(name)[1], True) or unit_in_name(name, POSITIONS)
    if own is None and BRACKETS.search(name):
        raise InputError(f"column {name!r} on line {table.header.line} should be in NM, km, m, mi or ft.")
    return own


def _coordinates(table: Table, columns: list[int], size: float, ignore: Sequence[str]) -> np.ndarray:
    """[aircraft, 4] in NM. A unit in the cell comes first, then the row's, the column's, and a title's."""
    names = table.header.cells
    numbers = table.numbers(columns, literal="*" in ignore)
    units_at = unit_column(names, ("coord", "pos", "dist", "length", "xy"))
    row_units = [""] * len(table.rows)
    if units_at is not None and not is_ignored(names[units_at], ignore):
        row_units = table.column(units_at)
    stated = [_column_unit(table, at) for at in columns]
    shared = set(stated) - {None}
    if None in stated and shared - {1.0}:
        raise InputError(f"column {names[columns[stated.index(None)]]!r} states no unit, and others do. Give it one.")
    titled = None if shared or "*" in ignore else table.unit(columns[0], POSITIONS)
    cell_units = {_nautical_miles(split_unit(cell)[1], True) for at in columns for cell in table.column(at)}
    in_cells = "*" not in ignore and cell_units - {None, 1.0}
    values = np.zeros((len(table.rows), len(COLUMNS)))
    for place, (name, at, column_unit) in enumerate(zip(COLUMNS, columns, stated, strict=True)):
        for aircraft, (row, cell, row_unit) in enumerate(zip(table.rows, table.column(at), row_units, strict=True)):
            number, cell_unit = split_unit(cell)
            spelled = cell_unit or row_unit
            unit = _nautical_miles(spelled, True) if spelled else column_unit or titled or 1.0
            if unit is None or (not spelled and any(row_units)):
                raise InputError(
                    f"line {row.line}: the unit of {name} is {spelled[:40]!r}, and not NM, km, m, mi or ft."
                )
            try:
                values[aircraft, place] = unit * numbers.read(number, largest=size / unit)
            except InputError as error:
                raise InputError(f"line {row.line}: {name} {error}.") from None
            if in_cells and values[aircraft, place] and not (spelled or column_unit or titled):
                raise InputError(f"line {row.line}: {name} has no unit, and other cells have. Give it one.")
            if abs(values[aircraft, place]) > size:
                raise InputError(
                    f"line {row.line}: {name} is {cell}, outside the airspace of ±{size:g} NM. "
                    "Move it or raise env.size."
                )
    return values


def _check_routes(rows: list[Row], start: np.ndarray, goal: np.ndarray) -> None:
    first_lines: dict[tuple[float, ...], int] = {}
    for row, here, there in zip(rows, start, goal, strict=True):
        if np.linalg.norm(there - here) <= geo.ARRIVAL_RADIUS:
            raise InputError(f"line {row.line}: the goal is within {geo.ARRIVAL_RADIUS:g} NM of the start.")
        if (first := first_lines.setdefault(tuple(here), row.line)) != row.line:
            raise InputError(f"lines {first} and {row.line} start at the same point. Is one a copy?")
