"""Following one aircraft of a BlueSky scenario through its commands, to find the plan that they amount to."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.files import atmosphere, plans
from envs_native.airspace.files.plans import Change, Plan
from envs_native.airspace.files.projection import EARTH_METRES, METRES_PER_NM, Projection, sphere
from envs_native.settings import InputError

Position = tuple[float, float]
LONGEST = 24 * 60  # minutes
DESCENT = 300.0  # ft a NM, under VNAV
STRAIGHT = 0.02  # NM by which a corner has to stand out of its route


class Waypoint(NamedTuple):
    name: str
    position: Position
    altitude: float | None
    speed: float | None  # from there on
    is_destination: bool = False


class Box(NamedTuple):
    """Between two corners."""

    one: Position
    other: Position

    def holds(self, position: Position) -> bool:
        return all(min(a, b) <= value <= max(a, b) for a, b, value in zip(self.one, self.other, position, strict=True))


@dataclass
class Flight:
    """Speeds are BlueSky's: knots of calibrated airspeed, or below 2 a Mach number. Turns take no time here."""

    name: str
    kind: str
    line: int
    entry: float  # seconds
    position: Position
    heading: float
    altitude: float
    speed: float
    route: list[Waypoint] = field(default_factory=list)
    follows_route: bool = False  # LNAV
    follows_levels: bool = False  # VNAV
    follows_speeds: bool = False
    rate: float = geo.CLIMB_RATE

    def __post_init__(self) -> None:
        plans.check_level(self.altitude)
        plans.check_speed(self._knots())
        self.speed = atmosphere.calibrated_from_true(self._knots(), self.altitude)  # as BlueSky holds it after CRE
        self.level = self.altitude
        self._first = self.heading, self.altitude
        self._age = 0.0
        self._corners = [self.position]
        self._stages: list[Change] = []
        self._route_done = False  # so that it flies on only until it is told to do something else
        self._left_area = False

    def steer(self, heading: float | None) -> None:
        """On to `heading`, or with None along its route."""
        self._corners.append(self.position)
        self.follows_route = heading is None and bool(self.route)
        self._route_done = False
        self.heading = self.heading if heading is None else heading

    def fly_until(self, seconds: float, area: Box | None) -> None:
        minutes = (seconds - self.entry) / 60
        if minutes > LONGEST and not self._route_done:
            raise InputError(f"{self.name} would fly for more than a day.")
        while self._age < min(minutes, LONGEST) - 1e-9 and not self._left_area:
            self._advance(minutes - self._age, area)

    def end_here(self) -> None:
        """Also if its route has ended earlier, since it has flown on."""
        self._route_done = False

    def finish(self, miles: float, area: Box | None) -> None:
        """To the end of its route; or with none, `miles` further."""
        while self.follows_route and self._age < LONGEST and not self._left_area:
            self._advance(math.inf, area)
        if not self._route_done:
            self.fly_until(self.entry + 60 * self._age + 3600 * miles / self._knots(), area)

    @property
    def positions(self) -> list[Position]:
        return self._corners if self._route_done else [*self._corners, self.position]

    def plan(self, projection: Projection) -> Plan:
        heading, altitude = self._first
        points = _straightened(projection.to_plane(self.positions))
        track = projection.from_true([heading], np.array(self._corners[:1]))[0]
        stages = self._stages or [Change(0.0, altitude, self.rate, self._knots() / 60)]
        return plans.checked(Plan(self.name, round(self.entry), points, altitude, tuple(stages), track, self.kind))

    def _knots(self) -> float:
        if self.speed < 2:
            return self.speed * atmosphere.speed_of_sound(self.altitude)
        return atmosphere.true_from_calibrated(min(self.speed, 1e4), self.altitude)

    def _advance(self, minutes: float, area: Box | None) -> None:
        """For at most a minute, or to the next waypoint."""
        speed = self._knots() / 60
        plans.check_speed(60 * speed)
        minutes = min(minutes, 1.0)
        if self.follows_route and self.follows_levels:
            self._take_level_from_route(speed)
        stage = Change(self._age, self.level, self.rate, speed)
        last = self._stages[-1] if self._stages else None
        is_settled = self.altitude == self.level
        if not last or stage[1:3] != last[1:3] or abs(speed - last.speed) * 60 > (0.01 if is_settled else 5):
            self._stages.append(stage)

        before = self.position
        if self.follows_route:
            minutes = self._along_route(speed * minutes) / speed
        else:
            self.position = _on_heading(self.position, self.heading, speed * minutes)
        self.altitude += float(np.clip(self.level - self.altitude, -self.rate * minutes, self.rate * minutes))
        self._age += minutes
        self._left_area = bool(area and area.holds(before) and not area.holds(self.position))

    def _along_route(self, miles: float) -> float:
        waypoint = self.route[0]
        self.heading, to_go = _course(self.position, waypoint.position)
        if miles < to_go:
            longitude, latitude, _ = sphere().fwd(*self.position[::-1], self.heading, miles * METRES_PER_NM)
            self.position = latitude, longitude
            return miles
        self.position = self.route.pop(0).position
        self._corners.append(self.position)
        if waypoint.speed and self.follows_levels and self.follows_speeds:
            self.speed = waypoint.speed
        self.follows_route = bool(self.route)
        self._route_done = not self.route
        return to_go

    def _take_level_from_route(self, speed: float) -> None:
        """It climbs for the next altitude at once, and descends for it as late as it can."""
        miles = 0.0
        position = self.position
        for waypoint in self.route:
            miles += _course(position, waypoint.position)[1]
            position = waypoint.position
            if waypoint.altitude is not None:
                drop = self.altitude - waypoint.altitude
                if waypoint.altitude != self.level and (drop < 0 or DESCENT * (miles - speed) <= drop):
                    self.level = waypoint.altitude
                    self.rate = max(abs(drop) * speed / max(miles, speed), geo.CLIMB_RATE * (drop < 0), 100.0)
                return


def _course(here: Position, there: Position) -> tuple[float, float]:
    """In degrees, and the distance in NM."""
    bearing, _, metres = sphere().inv(*here[::-1], *there[::-1])
    return bearing, metres / METRES_PER_NM


def _on_heading(position: Position, heading: float, miles: float) -> Position:
    """A short way along a rhumb line."""
    angle = math.degrees(miles * METRES_PER_NM / EARTH_METRES)
    north = angle * math.cos(math.radians(heading))
    if abs(position[0] + north) > 89:
        raise InputError("an aircraft holds its heading up to a pole.")
    east = angle * math.sin(math.radians(heading)) / math.cos(math.radians(position[0] + north / 2))
    return position[0] + north, position[1] + east


def _straightened(points: np.ndarray) -> np.ndarray:
    """Without the corners that are none."""
    kept = [points[0]]
    for point, following in pairwise(points[1:]):
        if np.linalg.norm(point - kept[-1]) > STRAIGHT and _distance_from(point, kept[-1], following) > STRAIGHT:
            kept.append(point)
    return np.array([*kept, points[-1]])


def _distance_from(point: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    leg = end - start
    return float(np.linalg.norm(start + leg * np.clip((point - start) @ leg / (leg @ leg + 1e-12), 0, 1) - point))
