"""How aircraft follow a clearance: at BlueSky's rates of turn, acceleration and climb."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import simd
from envs_native.airspace.files.projection import EARTH_METRES, METRES_PER_NM
from envs_native.airspace.vector import Vector
from envs_native.trees import prepend

EARTH_RADIUS = EARTH_METRES / METRES_PER_NM
BANK = math.radians(25)
SIDEWAYS = 9.80665 * math.tan(BANK) * 3600 / METRES_PER_NM  # NM a minute²
ACCELERATION = 0.5 * 3600 / METRES_PER_NM  # 0.5 m/s²: what OpenAP leaves a jet in cruise
CLIMB_ACCELERATION = 300.0 * 60  # ft a minute²
PARTS = 3  # of a step, each taken as straight when separation is measured: at most 0.02 NM off the arc


class Aircraft(NamedTuple):
    """Arrays are [N]."""

    place: Vector
    heading: Vector  # the unit vector through the air
    speed: Array  # NM a minute through the air
    altitude: Array  # ft
    climb: Array  # ft a minute


class Clearance(NamedTuple):
    """What each aircraft [N] is to fly."""

    heading: Vector
    speed: Array
    level: Array
    rate: Array  # at which it makes for that level


class Path(NamedTuple):
    """Where the aircraft were at even moments of one step, its start and its end included: [moments, N]."""

    place: Vector
    altitude: Array


def map_scale(place: Vector, curved: bool) -> Array | float:
    """NM on the map for each NM on the earth. A curved world is mapped stereographically, which keeps angles."""
    return 1 + place.dot(place) / (2 * EARTH_RADIUS) ** 2 if curved else 1.0


def turn_radius(speed: Array) -> Array:
    return speed**2 / SIDEWAYS


def heading_for(track: Vector, speed: Array, wind: Vector) -> Vector:
    """The heading on which an aircraft makes good the unit vector `track`."""
    drift = jnp.clip(track.cross(wind) / speed, -0.9, 0.9)
    return track.turned(Vector(jnp.sqrt(1 - drift**2), -drift))


def towards_level(altitude: Array, level: Array, reach: Array) -> Array:
    """The altitude after climbing or descending by at most `reach` ft."""
    gap = level - altitude
    return jnp.where(jnp.abs(gap) <= reach, level, altitude + jnp.sign(gap) * reach)


def fly(aircraft: Aircraft, clearance: Clearance, wind: Vector, curved: bool, minutes: float) -> Aircraft:
    """A few seconds of flight."""
    heading = aircraft.heading
    speed, mean_speed = _approach(aircraft.speed, clearance.speed, ACCELERATION * minutes)
    most = SIDEWAYS / mean_speed * minutes
    turn = jnp.clip(jnp.arctan2(heading.cross(clearance.heading), heading.dot(clearance.heading)), -most, most)
    half = Vector.towards(turn / 2)
    turn, half = simd.stored((turn, half))
    halfway = heading.turned(half)
    heading = halfway.turned(half).unit()
    turning = jnp.abs(turn) / most
    way = halfway * (turning * (1 - turn**2 / 24)) + heading * (1 - turning)  # the arc's chord, and then straight on

    place = aircraft.place + (way * mean_speed + wind) * (minutes * map_scale(aircraft.place, curved))

    gap = clearance.level - aircraft.altitude
    climb, mean_climb = _approach(aircraft.climb, jnp.sign(gap) * clearance.rate, CLIMB_ACCELERATION * minutes)
    levels_off = gap * (gap - mean_climb * minutes) <= 0
    altitude = jnp.where(levels_off, clearance.level, aircraft.altitude + mean_climb * minutes)
    return Aircraft(place, heading, speed, altitude, jnp.where(levels_off, 0.0, climb))


def fly_step(aircraft: Aircraft, clearance: Clearance, wind: Vector, curved: bool) -> tuple[Aircraft, Path]:
    def part(now: Aircraft, _: None) -> tuple[Aircraft, Path]:
        after = fly(now, clearance, wind, curved, geo.STEP_MINUTES / PARTS)
        return after, Path(after.place, after.altitude)

    last, path = jax.lax.scan(part, aircraft, length=PARTS, unroll=hardware.on_gpu())
    return last, prepend(Path(aircraft.place, aircraft.altitude), path)


def _approach(value: Array, target: Array, most: float) -> tuple[Array, Array]:
    """A value that changes at a steady rate until it is at `target`: at the end of the time, and on average."""
    change = jnp.clip(target - value, -most, most)
    return value + change, value + change * (1 - jnp.abs(change) / (2 * most))
