"""A user's flights as arrays in the order of their entries, with as many slots as they need."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import MAX_AIRCRAFT, AirspaceConfig
from envs_native.airspace.enroute import traffic
from envs_native.airspace.enroute.flights import Flights, Stage
from envs_native.airspace.enroute.state import Conditions
from envs_native.airspace.files.plans import Plan, Scenario
from envs_native.airspace.vector import Vector
from envs_native.api import AnyArray
from envs_native.settings import InputError

SLACK = 1.25  # on the time that a flight holds its slot, for resolutions that delay it


class Schedule:
    def __init__(self, scenario: Scenario, config: AirspaceConfig) -> None:
        plans = scenario.plans
        self.count = len(plans)
        self.extent = scenario.extent
        self.is_on_earth = scenario.projection is not None
        self.slots = _slots(plans, config)
        # With a slot for each, they keep the file's order.
        self.plans = plans if self.slots == self.count else sorted(plans, key=lambda plan: plan.entry)
        self._flights = _stacked(self.plans)

    def minutes(self, wind: float) -> float:
        """Until the last flight has left, with that many knots against it."""
        return max(plan.entry / 60 + SLACK * plan.minutes(wind / 60) for plan in self.plans)

    def first(self, key: Array, config: AirspaceConfig) -> tuple[Flights, Conditions]:
        speed = min(float(np.median([plan.stages[0].speed for plan in self.plans])), geo.SPEED)
        conditions = traffic.weather(key, traffic.variety_of(config)._replace(speed=speed), self.count)
        return self.flights_numbered(jnp.arange(self.slots)), conditions

    def flights_numbered(self, numbers: Array) -> Flights:
        return jax.tree.map(lambda table: jnp.take(table, numbers, 0, mode="clip"), self._flights)


def _slots(plans: list[Plan], config: AirspaceConfig) -> int:
    taken = np.sort([plan.entry / 60 - config.notice for plan in plans])
    freed = np.sort([plan.entry / 60 + SLACK * plan.minutes(config.wind / 60) + 2 for plan in plans])
    most = int((np.arange(1, len(plans) + 1) - np.searchsorted(freed, taken)).max())
    if most > MAX_AIRCRAFT:
        raise InputError(f"{config.scenario}: {most} flights need a slot at one time, and the limit is {MAX_AIRCRAFT}.")
    return min(len(plans), most + 2, MAX_AIRCRAFT)


def _stacked(plans: list[Plan]) -> Flights:
    waypoints = max(len(plan.points) for plan in plans)
    points = np.stack([np.pad(plan.points, ((0, waypoints - len(plan.points)), (0, 0)), "edge") for plan in plans])
    legs = np.linalg.norm(np.diff(points, axis=1), axis=-1)
    width = max(len(plan.stages) for plan in plans)
    stages = np.array(
        [[*plan.stages, *[plan.stages[-1]._replace(begins=math.inf)] * (width - len(plan.stages))] for plan in plans]
    )
    tables: dict[str, AnyArray] = {  # they stay numpy's, so that building an env needs no device
        "number": np.arange(len(plans), dtype=np.int32),
        "entry": np.array([plan.entry for plan in plans], np.int32),
        "start": points[:, 0],
        "track": np.array([plan.first_track for plan in plans]),
        "altitude": np.array([plan.altitude for plan in plans], float),
        "route": points[:, 1:],
        "beyond": np.cumsum(np.pad(legs[:, 1:], ((0, 0), (0, 1)))[:, ::-1], 1)[:, ::-1],
        "stages": Stage(*np.moveaxis(stages, -1, 0)),
    }
    tables |= {name: Vector.of(tables[name]) for name in ("start", "track", "route")}
    return Flights(**tables)
