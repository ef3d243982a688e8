"""A table with one flight in each row."""

import re
from collections.abc import Sequence

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import MAX_AIRCRAFT, AirspaceConfig
from envs_native.airspace.files import coordinates, other_columns, plans, quantities
from envs_native.airspace.files.coordinates import GOALS, IN_PLANE, STARTS
from envs_native.airspace.files.plans import Plan, Scenario
from envs_native.airspace.files.projection import Projection
from envs_native.settings import InputError
from envs_native.tables.columns import Table, find_table, headed, is_ignored, key
from envs_native.tables.numbers import is_number
from envs_native.tables.rows import Row, Sheet, error_context

NAME_COLUMNS = ("callsign", "name", "flight", "aircraft", "id")
SUMMARY_LABELS = ("total", "totals", "sum", "mean", "average")
LEVEL = r"(flight)?level|lvl|[rce]?fl|alt|altitude|height|z"
ROLES = {
    "entry": rf"(({STARTS}|departure|dep)?time(stamp)?|t0?|entry|departure|etd)",
    "level": rf"({STARTS}|cruise)?({LEVEL})|({LEVEL})({STARTS})",
    "exit level": rf"({GOALS})({LEVEL})|({LEVEL})({GOALS})|xfl",
    "speed": r"(true|trueair|air|ground|cruise)?speed|spd|velocity|tas|gs|cas|ias|mach(number)?|kts?|knots",
    "waypoints": r"waypoints?|wpts?|via|route",
    "type": r"(aircraft|ac|icao)?type(code)?",
}
FLAT = "in the flat world all aircraft start together, at one level and one speed, straight for their goals"
ENROUTE = "a flight has only an entry_time, a flight_level, an exit_level, a speed and waypoints"


def find_flights(sheet: Sheet) -> Table | None:
    if table := find_table(
        sheet, lambda names: sum(map(bool, map(coordinates.named, names))) > 1, coordinates.any_unit
    ):
        return table
    rows = [row for row in sheet.rows[:1000] if not row.is_comment]
    if rows and len(rows[0].cells) == len(IN_PLANE) and all(map(is_number, rows[0].cells)):
        return headed(sheet, Row(0, list(IN_PLANE), len(IN_PLANE)))
    return None


def read_flights(table: Table, config: AirspaceConfig) -> Scenario:
    """A column that would change the flights is flown or refused, unless `ignore_columns` names it.

    With "*", no column is refused, and no title is read.
    """
    ignore = config.ignore_columns
    if "*" not in ignore:
        table.refuse_second_header("Give each scenario a file")
    _check_rows(table, plans.MAX_FLIGHTS if config.is_enroute else MAX_AIRCRAFT)
    kind, columns = coordinates.columns_of(table)
    if kind != IN_PLANE and not config.is_enroute:
        raise InputError("this holds latitudes and longitudes, which only env.rules=enroute can fly.")
    roles = _roles(table, [name for name in ignore if name != "*"]) if config.is_enroute else {}
    labels = [table.keys.index(name) for name in NAME_COLUMNS if name in table.keys]
    other_columns.check_unread(
        table, {*columns, *roles.values(), *labels}, ignore, ENROUTE if config.is_enroute else FLAT
    )
    routes, projection = _routes(table, kind == IN_PLANE, columns, roles.get("waypoints"), config)

    count = len(table.rows)
    names, kinds = (
        table.column(at) if at is not None else [""] * count for at in (next(iter(labels), None), roles.get("type"))
    )
    entries = quantities.seconds(table, roles["entry"], default=60.0) if "entry" in roles else np.zeros(count)
    levels = _levels(table, roles)
    knots = (
        quantities.knots(table, roles["speed"], levels[:, 0]) if "speed" in roles else np.full(count, 60 * geo.SPEED)
    )
    if "level" in roles and _is_in_plain_feet(table, roles["level"]):
        plans.refuse_if_in_metres(knots.max(), levels.max(), table.header.cells[roles["level"]])
    found = []
    for at, row in enumerate(table.rows):
        with error_context(f"line {row.line}"):
            plan = plans.between_levels(names[at], entries[at], routes[at], tuple(levels[at]), knots[at])
            found.append(plans.checked(plan._replace(kind=kinds[at])))
    _refuse_copies(table.rows, found)
    return plans.scenario_of(found, projection)


def _check_rows(table: Table, most: int) -> None:
    for note in table.notes:
        if note.is_comment and sum(is_number(cell.lstrip("# ")) for cell in note.cells) >= len(IN_PLANE):
            raise InputError(f"line {note.line} is an aircraft behind a '#'. Remove the line or the '#'.")
    for row in table.rows:
        if key(row.filled[0]) in SUMMARY_LABELS:
            raise InputError(f"line {row.line} is a row of {row.filled[0]!r}, not an aircraft. Remove it.")
    plans.check_count(len(table.rows), most)


def _roles(table: Table, ignore: Sequence[str]) -> dict[str, int]:
    """Where the columns are that have a part in the plans."""
    roles: dict[str, int] = {}
    names = table.header.cells
    for at, name in enumerate(names):
        role = next((role for role, known in ROLES.items() if re.fullmatch(known, quantities.without_unit(name))), None)
        if role and any(table.column(at)) and not is_ignored(name, ignore) and roles.setdefault(role, at) != at:
            raise InputError(
                f"both {names[roles[role]]!r} and {name!r} give the {role}. Set env.ignore_columns to one of them."
            )
    return roles


def _routes(
    table: Table, in_plane: bool, columns: list[int], via: int | None, config: AirspaceConfig
) -> tuple[list[np.ndarray], Projection | None]:
    """Each flight's points [P, 2] in NM."""
    if in_plane:
        ends = coordinates.in_plane(table, columns, config.size, config.ignore_columns)
    else:
        ends = coordinates.on_earth(table, columns)
    routes = list(ends.reshape(-1, 2, 2))
    if via is not None:
        unit = coordinates.waypoint_unit(table, via, columns) if in_plane else 1.0
        between = coordinates.waypoints(table, via, (config.size / unit,) * 2 if in_plane else (90, 360))
        routes = [np.insert(route, 1, unit * more, 0) for route, more in zip(routes, between, strict=True)]
    if in_plane:
        return routes, None
    projection = Projection.around(np.concatenate(routes))
    return [projection.to_plane(route) for route in routes], projection


def _levels(table: Table, roles: dict[str, int]) -> np.ndarray:
    """[aircraft, 2] ft at the entry and at the exit."""

    columns = [roles[role] for role in ("level", "exit level") if role in roles]
    stated = [quantities.stated_unit(table, at, quantities.ALTITUDES) for at in columns]
    shared = next((unit for unit in stated if unit and unit != 100), 1.0)

    def read(at: int, optional: bool) -> np.ndarray:
        name = table.header.cells[at]
        is_altitude = bool(re.search("alt|height|z", quantities.without_unit(name)))
        feet = quantities.feet(table, at, shared if is_altitude else None, optional)
        if 0 < np.nanmax(feet, initial=0) <= 700 and not quantities.stated_unit(table, at, quantities.ALTITUDES):
            raise InputError(
                f"the numbers under {name!r} may be flight levels or feet. Name it '{name} (FL)' or '{name} (ft)'."
            )
        return feet

    if "level" not in roles and "exit level" in roles:
        raise InputError(f"it has {table.header.cells[roles['exit level']]!r}, and no flight_level to enter at.")
    first = read(roles["level"], False) if "level" in roles else np.full(len(table.rows), geo.LEVEL)
    last = read(roles["exit level"], True) if "exit level" in roles else first
    return np.stack([first, np.where(np.isnan(last), first, last)], 1)


def _is_in_plain_feet(table: Table, at: int) -> bool:
    """And not in flight levels, which have at most three digits."""
    return quantities.lacks_unit(table, at) and any(re.search(r"\d\W?\d{3}", cell) for cell in table.column(at))


def _refuse_copies(rows: list[Row], found: list[Plan]) -> None:
    first_lines: dict[tuple[float, ...], int] = {}
    for row, plan in zip(rows, found, strict=True):
        if (first := first_lines.setdefault((*plan.points[0], plan.altitude, plan.entry), row.line)) != row.line:
            raise InputError(f"lines {first} and {row.line} start at the same point. Is one a copy?")
