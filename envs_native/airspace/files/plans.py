"""Flight plans as the readers hand them over, and the limits that all of them keep to."""

import math
from typing import NamedTuple

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.files.projection import Projection
from envs_native.settings import InputError

MAX_FLIGHTS = 50_000
MAX_POINTS = 256  # of one route, and as many changes of level or speed
MAX_DAYS = 14
KNOTS = (60, 900)
FEET = (-2000, 70_000)
GOLDEN = 0.381966  # its multiples fall evenly between whole numbers
JET_KNOTS = 340
JET_FEET = 15_000
STEEPEST = 6000.0  # ft a minute


class Change(NamedTuple):
    """From `begins` minutes after its entry on, a flight makes for this level and this speed."""

    begins: float
    level: float  # ft
    rate: float  # ft a minute
    speed: float  # NM a minute through the air


class Plan(NamedTuple):
    name: str
    entry: int  # seconds after the first flight's
    points: np.ndarray  # [P, 2] NM: its start, any waypoints, and its goal
    altitude: float  # ft at entry
    stages: tuple[Change, ...]
    track: np.ndarray | None = None  # the unit vector at entry, unless that is along the first leg
    kind: str = ""  # the ICAO type, if it is known

    @property
    def first_track(self) -> np.ndarray:
        leg = self.points[1] - self.points[0]
        return leg / np.linalg.norm(leg) if self.track is None else self.track

    def minutes(self, headwind: float) -> float:
        """That it takes, against so many NM a minute."""
        left = route_length(self.points)
        for stage, until in zip(self.stages, [*(later.begins for later in self.stages[1:]), math.inf], strict=True):
            speed = max(stage.speed - headwind, 0.5)
            if left <= speed * (until - stage.begins):
                break
            left -= speed * (until - stage.begins)
        return stage.begins + left / speed


class Scenario(NamedTuple):
    plans: list[Plan]
    projection: Projection | None  # if the file had latitudes and longitudes

    @property
    def extent(self) -> float:
        return max(float(np.abs(plan.points).max()) for plan in self.plans)

    def denser(self, density: float) -> "Scenario":
        """The later parts of the time are laid over the first, so that flights which followed each other still do.

        Each part is turned by another share of it, or the flights of a regular timetable would enter on one another.
        """
        if density == 1:
            return self
        if not (span := max(plan.entry for plan in self.plans)):
            raise InputError(f"env.density={density:g} needs flights that enter at different times.")
        period = math.ceil((span + 1) / density)
        shift = round(GOLDEN * period)
        entries = [(plan.entry + plan.entry // period * shift) % period for plan in self.plans]
        return self._replace(plans=[plan._replace(entry=at) for plan, at in zip(self.plans, entries, strict=True)])

    def __str__(self) -> str:
        def span(values: list[float], form: str) -> str:
            return " to ".join(dict.fromkeys(form.format(value) for value in (min(values), max(values))))

        levels = [level for plan in self.plans for level in (plan.altitude, *(stage.level for stage in plan.stages))]
        last = max(plan.entry for plan in self.plans) / 60
        parts = [
            f"{len(self.plans):,} flight{'s' * (len(self.plans) > 1)}",
            span([level / 100 for level in levels], "FL{:03.0f}"),
            span([60 * stage.speed for plan in self.plans for stage in plan.stages], "{:.0f}") + " kt",
            f"entering over {last / 60:.1f} h" if last >= 120 else f"entering over {last:.3g} min" if last else "",
            f"around {self.projection}" if self.projection else "",
        ]
        return ", ".join(filter(None, parts))


def route_length(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def between_levels(name: str, entry: float, points: np.ndarray, levels: tuple[float, float], knots: float) -> Plan:
    """A flight at one speed, which climbs to its exit level at once or descends to it at the last."""
    first, last = levels
    speed = knots / 60
    minutes = max(route_length(points) / max(speed, 1e-6) - 3 * geo.STEP_MINUTES, geo.STEP_MINUTES)
    rate = min(max(geo.CLIMB_RATE, abs(last - first) / minutes), STEEPEST)
    stages = [Change(0.0, last, rate, speed)]
    if (top_of_descent := minutes - (first - last) / rate) > 0 and last < first:
        stages = [Change(0.0, first, rate, speed), Change(top_of_descent, last, rate, speed)]
    return Plan(name, round(entry), points, first, tuple(stages))


def checked(plan: Plan) -> Plan:
    """Less any point that repeats the one before it. An error's message follows the place of the flight in its file."""
    moves = np.linalg.norm(np.diff(plan.points, axis=0), axis=1) > 0.01
    plan = plan._replace(points=plan.points[np.append(True, moves)])
    if route_length(plan.points) <= geo.ARRIVAL_RADIUS:
        raise InputError(f"the goal is within {geo.ARRIVAL_RADIUS:g} NM of the start.")
    if max(len(plan.points), len(plan.stages)) > MAX_POINTS:
        raise InputError(f"it has more than {MAX_POINTS} waypoints, or changes of level and speed.")
    for stage in plan.stages:
        check_speed(60 * stage.speed)
        for level in (plan.altitude, stage.level):
            check_level(level)
    return plan


def check_speed(knots: float) -> None:
    if not KNOTS[0] <= knots <= KNOTS[1]:
        raise InputError(f"its speed is {knots:.0f} kt, and should be from {KNOTS[0]} to {KNOTS[1]}.")


def check_level(feet: float) -> None:
    if not FEET[0] <= feet <= FEET[1]:
        raise InputError(f"its altitude is {feet:,.0f} ft, and should be at most {FEET[1]:,} and not underground.")


def refuse_if_in_metres(knots: float, feet: float, column: str) -> None:
    """For the highest speed and altitude, which states no unit: jets that never get above 15,000 may be in metres."""
    if knots > JET_KNOTS and feet < JET_FEET:
        raise InputError(
            f"its altitudes are too low for its speeds. Name the column '{column} (m)' or '{column} (ft)'."
        )


def check_count(flights: int, most: int = MAX_FLIGHTS) -> None:
    if not 1 <= flights <= most:
        raise InputError(f"it lists {flights} aircraft, and should list 1 to {most}.")


def scenario_of(plans: list[Plan], projection: Projection | None) -> Scenario:
    """Its time begins with the first entry."""
    check_count(len(plans))
    first, last = (pick(plans, key=lambda plan: plan.entry) for pick in (min, max))
    if (days := (last.entry - first.entry) / 86_400) > MAX_DAYS:
        raise InputError(f"its flights enter over {days:,.0f} days, and the limit is {MAX_DAYS}. Is a time mistaken?")
    return Scenario([plan._replace(entry=plan.entry - first.entry) for plan in plans], projection)
