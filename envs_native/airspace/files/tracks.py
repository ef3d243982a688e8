"""ADS-B tracks as OpenSky and the traffic library save them. Each flight is flown direct from its entry to its exit."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from envs_native.airspace.files import plans, quantities
from envs_native.airspace.files.plans import Plan, Scenario
from envs_native.airspace.files.projection import METRES_PER_NM, Projection, sphere
from envs_native.settings import InputError
from envs_native.tables.columns import Table, is_ignored

# The names that each column may have, the better first.
COLUMNS = {
    "time": ("timestamp", "time", "timeposition", "datetime", "utc", "t"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "altitude": ("altitude", "alt", "baroaltitude", "altbaro", "flightlevel", "fl", "geoaltitude"),
}
IDENTITIES = ("flightid", "icao24", "icao", "hex", "callsign", "flight", "id")
FEET_BY_DEFAULT = {"baroaltitude": 1 / 0.3048, "geoaltitude": 1 / 0.3048, "flightlevel": 100.0, "fl": 100.0}
GAP = 600.0  # seconds without a position, after which an aircraft is on another flight
STALE = 60.0  # seconds for which a receiver may repeat a position
SHORTEST = 5.0  # NM
AT_A_LEVEL = 200.0  # ft within which an altitude is that of a whole level, as controllers take it
END_SAMPLES = 5  # whose median is the altitude at an end

logger = logging.getLogger("jaxmarl_lab")


def is_header(names: Sequence[str]) -> bool:
    keys = set(map(quantities.without_unit, names))
    return all(keys & set(COLUMNS[column]) for column in ("latitude", "longitude"))


def read_tracks(table: Table, ignore: Sequence[str]) -> Scenario:
    keys = [
        "" if name != "*" and is_ignored(name, set(ignore) - {"*"}) else quantities.without_unit(name)
        for name in table.header.cells
    ]
    at = {column: _column(keys, column, names) for column, names in COLUMNS.items()}
    _column(keys, "icao24 or callsign", IDENTITIES)
    altitudes = zip(table.rows, table.column(at["altitude"]), strict=True)
    table = table._replace(rows=[row for row, cell in altitudes if cell.lower() != "ground"] or table.rows)
    seconds = quantities.seconds(table, at["time"], default=1.0)
    latitude = quantities.degrees(table, at["latitude"], "NS", optional=True)
    longitude = quantities.degrees(table, at["longitude"], "EW", optional=True)
    feet = quantities.feet(table, at["altitude"], FEET_BY_DEFAULT.get(keys[at["altitude"]], 1.0), optional=True)
    usable = np.isfinite(latitude + longitude + feet)
    if "onground" in keys:
        usable &= [cell.lower() not in ("true", "1", "1.0") for cell in table.column(keys.index("onground"))]

    positions = np.stack([latitude, longitude], 1)
    tracks = [
        (name, rows[_trusted(seconds[rows], positions[rows])])
        for name, rows in _flights(table, keys, seconds, np.flatnonzero(usable))
    ]
    flights = [(name, rows, knots) for name, rows in tracks if (knots := _speed(seconds[rows], positions[rows]))]
    why = (
        f"they cover less than {SHORTEST:g} NM, or move at less than {plans.KNOTS[0]} kt or more than {plans.KNOTS[1]}"
    )
    if not flights:
        raise InputError(f"none of its {len(tracks)} tracks can be flown from an entry to an exit: {why}.")
    if left_out := len(tracks) - len(flights):
        logger.warning("%d of %d tracks are left out: %s.", left_out, len(tracks), why)
    plans.check_count(len(flights))
    ends = np.array([positions[rows[[0, -1]]] for _, rows, _ in flights])
    projection = Projection.around(ends.reshape(-1, 2))
    found = [
        _plan(name, seconds[rows[0]], points, feet[rows], knots)
        for (name, rows, knots), points in zip(flights, projection.to_plane(ends), strict=True)
    ]
    if keys[at["altitude"]] not in FEET_BY_DEFAULT and quantities.lacks_unit(table, at["altitude"]):
        fastest = max(knots for *_, knots in flights)
        plans.refuse_if_in_metres(fastest, np.quantile(feet[usable], 0.9), table.header.cells[at["altitude"]])
    return plans.scenario_of(sorted(found, key=lambda plan: plan.entry), projection)


def _column(keys: list[str], what: str, names: Sequence[str]) -> int:
    if found := [keys.index(name) for name in names if name in keys]:
        return found[0]
    raise InputError(f"it has latitudes and longitudes, as ADS-B tracks do, and no column of {what}.")


def _flights(table: Table, keys: list[str], seconds: np.ndarray, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The name and the rows of each flight. It ends at a gap, or where its aircraft takes another callsign."""
    first, *others = (table.column(keys.index(name)) for name in IDENTITIES if name in keys)
    callsigns = table.column(keys.index("callsign")) if "callsign" in keys else first
    by_aircraft: dict[str, list[int]] = {}
    for row in rows[np.argsort(seconds[rows], kind="stable")].tolist():
        if not (identity := first[row] or next((column[row] for column in others if column[row]), "")):
            raise InputError(f"line {table.rows[row].line} does not say which aircraft it is of.")
        by_aircraft.setdefault(identity, []).append(row)
    for identity, own in by_aircraft.items():
        name = ""
        flight: list[int] = []
        for row in own:
            callsign = "" if quantities.MISSING.fullmatch(callsigns[row]) else callsigns[row]
            if flight and (seconds[row] - seconds[flight[-1]] > GAP or (name and callsign and callsign != name)):
                yield name or identity, np.array(flight)
                name = ""
                flight = []
            name = name or callsign
            flight.append(row)
        yield name or identity, np.array(flight)


def _trusted(seconds: np.ndarray, positions: np.ndarray) -> slice:
    """From the first to the last position that most of those beside it could have been flown to."""

    def wild_at_start(seconds: np.ndarray, positions: np.ndarray) -> int:
        one, other = np.indices((min(len(seconds), END_SAMPLES),) * 2).reshape(2, -1)
        reach = plans.KNOTS[1] * (np.abs(seconds[one] - seconds[other]) + STALE) / 3600
        agreeing = np.bincount(one, _miles(positions[one], positions[other]) <= reach)
        return int((2 * agreeing > len(agreeing)).argmax())

    first = wild_at_start(seconds, positions)
    return slice(first, max(first + 1, len(seconds) - wild_at_start(seconds[::-1], positions[::-1])))


def _speed(seconds: np.ndarray, positions: np.ndarray) -> float | None:
    """Knots over the ground, or None if it is no flight: a median over minutes, which no wild position moves."""
    # A receiver repeats the last position that it has, so only a new one counts.
    fresh = np.flatnonzero(np.append(True, np.diff(positions, axis=0).any(1)))
    marks = np.unique([*fresh[np.unique((seconds[fresh] - seconds[0]) // 60, return_index=True)[1]], fresh[-1]])
    hours = np.diff(seconds[marks]) / 3600
    if not hours.any() or _miles(positions[:1], positions[-1:])[0] < SHORTEST:
        return None
    knots = float(np.median(_miles(positions[marks[:-1]], positions[marks[1:]])[hours > 0] / hours[hours > 0]))
    return knots if plans.KNOTS[0] <= knots <= plans.KNOTS[1] else None


def _miles(here: np.ndarray, there: np.ndarray) -> np.ndarray:
    return np.asarray(sphere().inv(here[:, 1], here[:, 0], there[:, 1], there[:, 0])[2]) / METRES_PER_NM


def _plan(name: str, entry: float, points: np.ndarray, feet: np.ndarray, knots: float) -> Plan:
    count = min(END_SAMPLES, max(1, len(feet) // 4))
    first, last = (_at_a_level(float(np.median(samples))) for samples in (feet[:count], feet[-count:]))
    try:
        return plans.checked(plans.between_levels(name, entry, points, (first, last), knots))
    except InputError as error:
        raise InputError(f"flight {name[:40]!r}: {error}") from None


def _at_a_level(feet: float) -> float:
    level = round(feet, -3)
    return level if abs(feet - level) <= AT_A_LEVEL else feet
