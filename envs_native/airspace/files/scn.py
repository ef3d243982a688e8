"""BlueSky's scenario files: lines of `HH:MM:SS.hh>COMMAND arguments`."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from envs_native.airspace.files import plans
from envs_native.airspace.files.plans import Scenario
from envs_native.airspace.files.projection import Projection
from envs_native.airspace.files.scn_flight import Box, Flight, Position, Waypoint
from envs_native.settings import InputError
from envs_native.tables.rows import error_context

LINE = re.compile(r"\s*(\d{1,4}):(\d\d?):(\d\d?(?:\.\d*)?)\s*>(.*)")
ANGLE = re.compile(r"""([NESW+-]?)(\d+(?:\.\d*)?)(?:['°](\d+(?:\.\d*)?)?(?:'(\d+(?:\.\d*)?)?)?["']*)?""")
LEAST_MILES = 150.0  # that an aircraft with no route flies, or else across all starts and BEYOND
BEYOND = 40.0
ALIASES = {"CREATE": "CRE", "DELETE": "DEL", "HEADING": "HDG", "TURN": "HDG", "SPEED": "SPD", "DIRECTTO": "DIRECT"}
ALIASES |= {"DIRTO": "DIRECT", "DCT": "DIRECT", "WPTYPE": "ADDWPT"}
OF_THE_SCREEN = (
    "PAN ZOOM SWRAD DISP SYMBOL LABEL TRAIL TRAILS COLOR COLOUR COL ECHO POS ND SSD LINE POLY POLYGON POLYALT POLYLINE "
    "BOX CIRCLE FILTERALT LISTRTE DIST CALC HELP GETWIND PLOT LEGEND DATALOG CRELOG SAVEIC SCEN SCENARIO ORIG"
)
OF_THE_CLOCK = "DT DTMULT RTF FF FWD OP START RUN CONTINUE HOLD PAUSE REALTIME TIME DATE"
OF_THE_MODEL = "PERF NOISE SEED"  # plans are flown with no limits, and turbulence moves an aircraft by some metres
OF_THE_RESOLVER = "ASAS CDMETHOD RESO RMETHH RMETHV RFACH RFACV RSZONER RSZONEDH ZONER ZONEDH DTLOOK DTNOLOOK PRIORULES"
SHAPES = ("BOX", "CIRCLE", "LINE", "POLY", "POLYGON", "POLYALT", "POLYLINE")
ZONE = {"ZONER": r"5(\.0*)?", "ZONEDH": r"1000(\.0*)?"}
ENDINGS = ("QUIT", "STOP", "EXIT")
WITHOUT_EFFECT = frozenset(f"{OF_THE_SCREEN} {OF_THE_CLOCK} {OF_THE_MODEL} {OF_THE_RESOLVER}".split())

logger = logging.getLogger("jaxmarl_lab")


class Command(NamedTuple):
    seconds: float
    line: int
    words: list[str]


def is_scn(text: str) -> bool:
    return any(map(LINE.match, text[:100_000].splitlines()))


def read_scn(text: str, ignore: Sequence[str]) -> Scenario:
    script = _Script({name.upper() for name in ignore})
    for command in sorted(_commands(text), key=lambda command: command.seconds):
        if command.words[0] in ENDINGS and command.words[0] not in script.ignore:
            break
        with error_context(f"line {command.line}"):
            script.obey(command)
    if script.unknown:
        named = ", ".join(f"{name[:30]} (line {line})" for name, line in list(script.unknown.items())[:30])
        listed = ",".join(name for name in script.unknown if name.isalnum())
        raise InputError(
            f"these commands may change the flights, and are not understood: {named}. "
            f"To fly without them, set 'env.ignore_commands=[{listed[:300]}]'."
        )
    return script.scenario()


def _commands(text: str) -> Iterator[Command]:
    carried = ""
    for number, line in enumerate(text.splitlines(), 1):
        line = carried + line.partition("#")[0].strip()
        carried = f"{line[:-1]} " if line.endswith("\\") else ""
        if not line or carried:
            continue
        if not (found := LINE.fullmatch(line)):
            raise InputError(f"line {number} should begin with a time, as in 00:00:00.00>, or with a #.")
        seconds = 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3])
        for command in filter(str.strip, found[4].split(";")):
            yield Command(seconds, number, re.split(r"\s*,\s*|\s+", command.strip().upper().rstrip(",")))


class _Script:
    """The world that the commands so far have made."""

    def __init__(self, ignore: set[str]) -> None:
        self.unknown: dict[str, int] = {}
        self.ignore = ignore
        self._flights: list[Flight] = []
        self._flying: dict[str, Flight] = {}
        self._fixes: dict[str, Position] = {}
        self._shapes: dict[str, list[str]] = {}  # the words that made each
        self._area: Box | None = None
        self._orders: dict[str, Callable[[Flight, list[str]], None]] = {
            "ADDWPT": self._add_waypoint,
            "DEST": self._set_destination,
            "DIRECT": _go_direct,
            "HDG": lambda flight, words: flight.steer(_heading(_only(words))),
            "LNAV": lambda flight, words: flight.steer(None if _is_on(_only(words)) else flight.heading),
            "VNAV": _set_vnav,
            "ALT": _set_level,
            "VS": _set_rate,
            "SPD": _set_speed,
            "DEL": self._delete,
        }

    def obey(self, command: Command) -> None:
        name, *words = command.words
        if (
            name in self._flying and name not in self._orders
        ):  # the callsign may come first, or alone to show the flight
            name, words = (words[0], [name, *words[1:]]) if words else ("POS", [])
        name = ALIASES.get(name, name)
        if name in SHAPES and words:
            self._shapes[words[0]] = [name, *words[1:]]
        if name in ZONE and words[:1] and not re.fullmatch(ZONE[name], words[0]):
            logger.warning("%s %s is not used: separation is 5 NM or 1,000 ft.", name, words[0][:30])
        if name in WITHOUT_EFFECT or name in self.ignore or not name.strip("+-="):
            return
        if name == "CRE":
            self._create(command, words)
        elif name == "DEFWPT" and len(words) > 2:
            self._fixes[words[0]] = _position(words[1:3])
        elif name == "AREA" and words == ["OFF"]:
            self._set_area(None, command.seconds)
        elif name == "AREA" and (corners := self._corners(words)):
            self._set_area(Box(_position(corners[:2]), _position(corners[2:])), command.seconds)
        elif name == "DEL" and words in (["*"], ["ALL"]):
            for flight in list(self._flying.values()):
                self.obey(command._replace(words=["DEL", flight.name]))
        elif name == "DEL" and words and words[0] not in self._flying and self._was_named(words[0]):
            return
        elif name in self._orders and words and words[0] in self._flying:
            self._flying[words[0]].fly_until(command.seconds, self._area)
            self._orders[name](self._flying[words[0]], words[1:])
        elif name in self._orders:
            raise InputError(f"{name} is for {''.join(words[:1])[:30]!r}, and no such aircraft has been created.")
        elif "*" not in self.ignore:
            self.unknown.setdefault(name, command.line)

    def scenario(self) -> Scenario:
        plans.check_count(len(self._flights))
        starts = np.array([flight.positions[0] for flight in self._flights])
        across = float(np.linalg.norm(np.ptp(Projection.around(starts).to_plane(starts), axis=0)))
        for flight in self._flying.values():
            with error_context(f"{flight.name} of line {flight.line}"):
                flight.finish(max(LEAST_MILES, across + BEYOND), self._area)
        projection = Projection.around(np.concatenate([flight.positions for flight in self._flights]))
        found = []
        for flight in self._flights:
            with error_context(f"{flight.name} of line {flight.line}"):
                found.append(flight.plan(projection))
        return plans.scenario_of(found, projection)

    def _create(self, command: Command, words: list[str]) -> None:
        if len(words) != 7:
            raise InputError(
                "CRE should have a callsign, a type, a latitude, a longitude, a heading, an altitude and a speed."
            )
        name, kind, *_, heading, altitude, speed = words
        if name in self._flying:
            raise InputError(
                f"{name[:30]} is created again, and has not been deleted since line {self._flying[name].line}."
            )
        state = _position(words[2:4]), _heading(heading), _altitude(altitude), _speed(speed)
        self._flying[name] = Flight(name, kind, command.line, command.seconds, *state)
        self._flights.append(self._flying[name])
        plans.check_count(len(self._flights))

    def _delete(self, flight: Flight, words: list[str]) -> None:
        flight.end_here()
        del self._flying[flight.name]

    def _was_named(self, name: str) -> bool:
        if self.unknown or self.ignore:  # such a command may have created it
            return True
        return name in self._shapes or name in self._fixes or any(name == flight.name for flight in self._flights)

    def _corners(self, words: list[str]) -> list[str] | None:
        """Of an area that is a box with no top or bottom: given here, or by the name of a BOX."""
        kind, *numbers = self._shapes.get(words[0], ["BOX", *words]) if words else [""]
        is_unbounded = all(re.fullmatch(r"0+\.?0*", number) for number in numbers[4:])
        return numbers[:4] if kind == "BOX" and len(numbers) >= 4 and is_unbounded else None

    def _set_area(self, area: Box | None, seconds: float) -> None:
        for flight in self._flying.values():
            flight.fly_until(seconds, self._area)
        self._area = area

    def _waypoint(self, words: list[str]) -> tuple[Waypoint, list[str]]:
        """And the words after it."""
        if words and words[0] in self._fixes:
            return Waypoint(words[0], self._fixes[words[0]], None, None), words[1:]
        if len(words) < 2 or not ANGLE.fullmatch(words[0]):
            raise InputError(
                f"the place {''.join(words[:1])[:30]!r} is not known. BlueSky's navigation data is not read: give a "
                "latitude and a longitude, here or in a DEFWPT."
            )
        return Waypoint("", _position(words[:2]), None, None), words[2:]

    def _add_waypoint(self, flight: Flight, words: list[str]) -> None:
        if words == ["FLYBY"]:
            return
        waypoint, rest = self._waypoint(words)
        if any(rest[2:]):
            raise InputError("ADDWPT before or after another waypoint is not understood. List them in their order.")
        altitude, speed = [*rest, "", ""][:2]
        waypoint = waypoint._replace(
            altitude=_altitude(altitude) if altitude else None, speed=_speed(speed) if speed else None
        )
        destinations = sum(other.is_destination for other in flight.route)
        flight.route.insert(len(flight.route) - destinations, waypoint)
        if len(flight.route) - destinations == 1:
            flight.steer(None)

    def _set_destination(self, flight: Flight, words: list[str]) -> None:
        waypoint = self._waypoint(words)[0]._replace(altitude=0.0, is_destination=True)
        flight.route = [*(other for other in flight.route if not other.is_destination), waypoint]
        if len(flight.route) == 1:
            flight.steer(None)
            flight.follows_levels = True


def _go_direct(flight: Flight, words: list[str]) -> None:
    names = [waypoint.name for waypoint in flight.route]
    if _only(words) not in names:
        raise InputError(f"{words[0][:30]!r} is no waypoint of a DEFWPT on the route that {flight.name} has left.")
    flight.route = flight.route[names.index(words[0]) :]
    flight.steer(None)


def _set_vnav(flight: Flight, words: list[str]) -> None:
    flight.follows_levels = flight.follows_speeds = _is_on(_only(words))


def _set_level(flight: Flight, words: list[str]) -> None:
    flight.level = _altitude(_only(words[:1]))
    flight.follows_levels = False
    if words[1:]:
        _set_rate(flight, words[1:])


def _set_rate(flight: Flight, words: list[str]) -> None:
    flight.rate = abs(_number(_only(words))) or Flight.rate
    flight.follows_levels = False


def _set_speed(flight: Flight, words: list[str]) -> None:
    flight.speed = _speed(_only(words))
    flight.follows_speeds = False


def _only(words: list[str]) -> str:
    if len(words) != 1:
        raise InputError(f"the command should have one value after the callsign, and has {len(words)}.")
    return words[0]


def _is_on(word: str) -> bool:
    if word not in ("ON", "OFF", "TRUE", "FALSE", "1", "0"):
        raise InputError(f"{word[:30]!r} should be ON or OFF.")
    return word in ("ON", "TRUE", "1")


def _number(word: str) -> float:
    try:
        if math.isfinite(value := float(word)):
            return value
    except ValueError:
        pass
    raise InputError(f"{word[:30]!r} should be a number.")


def _heading(word: str) -> float:
    return _number(word.removesuffix("T"))


def _altitude(word: str) -> float:
    feet = 100 * _number(word[2:]) if word.startswith("FL") else _number(word)
    plans.check_level(feet)
    return feet


def _speed(word: str) -> float:
    """M80 is Mach 0.80."""
    return _number(word[1:] if re.fullmatch(r"M\d*\.\d+", word) else re.sub("^M", "0.", word))


def _position(words: list[str]) -> Position:
    latitude, longitude = map(_angle, words)
    if abs(latitude) > 89 or abs(longitude) > 360:
        raise InputError(f"{latitude:g}, {longitude:g} should be a latitude below 89° and a longitude.")
    return latitude, longitude


def _angle(word: str) -> float:
    """In degrees, or as N52'14'13.5."""
    if not (found := ANGLE.fullmatch(word)):
        return _number(word)
    size = sum(float(part or 0) / 60**at for at, part in enumerate(found.groups()[1:]))
    return -size if found[1] in ("S", "W", "-") else size
