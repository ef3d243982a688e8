"""The columns of a table that say where each flight starts, which way it goes and where it ends."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from envs_native.airspace.files import quantities
from envs_native.settings import InputError
from envs_native.tables.columns import BRACKETS, Table, is_ignored, key, unit_column
from envs_native.tables.numbers import Numbers, split_unit
from envs_native.tables.units import Measure, unit_in_name

IN_PLANE = ("start_x", "start_y", "goal_x", "goal_y")
ON_EARTH = ("start_lat", "start_lon", "goal_lat", "goal_lon")
STARTS = r"start|entry|origin|orig|from|initial|begin"
GOALS = r"goal|exit|end|destination|dest|to|final|target"
UNIT_STEMS = ("coord", "pos", "dist", "length", "xy")
METRES_IN = {
    "nm|nmi|nautical ?miles?": 1852.0,
    "kms?|kilomet(re|er)s?": 1000.0,
    "m|met(re|er)s?": 1.0,
    "mi|statute ?miles?": 1609.344,
    "ft|feet": 0.3048,
}
UNUSABLE = re.compile(r"miles?|yards?|yds?|cm|mm|deg|degrees?|px|pixels?")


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


def any_unit(unit: str, expected: bool) -> float | None:
    """For telling a row of units under the header."""
    measures = (quantities.ALTITUDES, quantities.SPEEDS, quantities.TIMES)
    sizes = [_nautical_miles(unit, expected), *(measure.size_of(unit, expected) for measure in measures)]
    return 1.0 if re.fullmatch(r"°|deg|degrees?", unit) else next(filter(None, sizes), None)


def named(name: str) -> str | None:
    """Which of IN_PLANE and ON_EARTH a column is."""
    plain = quantities.without_unit(name)
    ends = (STARTS, "[01]"), (GOALS, "2")
    for column, (end, number), axis in zip(
        ON_EARTH, np.repeat(ends, 2, 0), ["lat(itude)?", "lon(g|gitude)?|lng"] * 2, strict=True
    ):
        if re.fullmatch(f"({end})({axis})|({axis})({end}|{number})", plain):
            return column
    return _in_plane(name)[0]


def columns_of(table: Table) -> tuple[tuple[str, ...], list[int]]:
    """IN_PLANE or ON_EARTH, and where those columns are."""
    found = list(map(named, table.header.cells))
    wanted = IN_PLANE if set(found) & set(IN_PLANE) else ON_EARTH
    if missing := [column for column in wanted if column not in found]:
        raise InputError(f"the header on line {table.header.line} has no column {' or '.join(missing)}.")
    if repeated := [column for column in wanted if found.count(column) > 1]:
        raise InputError(f"the header on line {table.header.line} has {repeated[0]} twice.")
    return wanted, [found.index(column) for column in wanted]


def on_earth(table: Table, columns: list[int]) -> np.ndarray:
    """[aircraft, 4] in degrees."""
    return np.stack(
        [quantities.degrees(table, at, sides) for at, sides in zip(columns, ["NS", "EW"] * 2, strict=True)], 1
    )


def waypoints(table: Table, at: int, largest: tuple[float, float]) -> list[np.ndarray]:
    """For each row [waypoints, 2], from cells such as `10 -20; 35.5 0`."""
    numbers = Numbers((), literal=True)
    read = partial(quantities.signed, numbers)
    routes = []
    for row, cell in zip(table.rows, table.column(at), strict=True):
        points = [
            re.split(r",? +|,(?=[^,]*$)", point.strip(" ()[]")) for point in re.split(r"[;|]", cell) if point.strip()
        ]
        try:
            route = np.array([[read(x, "NS"), read(y, "EW")] for x, y in points]).reshape(-1, 2)
        except ValueError:
            raise InputError(
                f"line {row.line}: {table.header.cells[at]} is {cell[:40]!r}, and should be pairs of coordinates, "
                f"as in '10 -20; 35.5 0'. To fly direct, set env.ignore_columns={key(table.header.cells[at])}."
            ) from None
        if (np.abs(route) > largest).any():
            raise InputError(f"line {row.line}: a waypoint of {cell[:40]!r} is outside the airspace.")
        routes.append(route)
    return routes


def waypoint_unit(table: Table, at: int, columns: list[int]) -> float:
    """NM in the unit that the column states, or else that of the coordinates' `columns`."""
    if own := unit_in_name(table.header.cells[at], POSITIONS):
        return own
    has_cell_units = any(split_unit(cell)[1] for column in columns for cell in table.column(column))
    stated = {_column_unit(table, column) for column in columns}
    if has_cell_units or len(stated) > 1 or unit_column(table.header.cells, UNIT_STEMS) is not None:
        raise InputError(
            f"state the unit of the waypoints in their column's name, as in '{table.header.cells[at]} (NM)'."
        )
    return stated.pop() or table.unit(columns[0], POSITIONS) or 1.0


def in_plane(table: Table, columns: list[int], size: float, ignore: Sequence[str]) -> np.ndarray:
    """[aircraft, 4] in NM. A unit in the cell comes first, then the row's, the column's, and a title's."""
    names = table.header.cells
    numbers = table.numbers(columns, literal="*" in ignore)
    units_at = unit_column(names, UNIT_STEMS)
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
    values = np.zeros((len(table.rows), len(IN_PLANE)))
    for place, (name, at, column_unit) in enumerate(zip(IN_PLANE, columns, stated, strict=True)):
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


def _in_plane(name: str) -> tuple[str | None, str]:
    """The coordinate that a column is named for, and any unit after it: `start_x_nm` gives start_x and nm."""
    for column in IN_PLANE:
        rest = key(name).removeprefix(key(column))
        if key(name).startswith(key(column)) and (not rest or _nautical_miles(rest.removeprefix("in"), True)):
            return column, rest.removeprefix("in")
    return None, ""


def _column_unit(table: Table, at: int) -> float | None:
    name = table.header.cells[at]
    own = _nautical_miles(_in_plane(name)[1], True) or unit_in_name(name, POSITIONS)
    if own is None and BRACKETS.search(name):
        raise InputError(f"column {name!r} on line {table.header.line} should be in NM, km, m, mi or ft.")
    return own
