"""Conflict detection: where each aircraft is seen to be going, and whom it will pass too closely.

Levels, entries and exits come down to a *window* for each pair: the time in which only their distance separates them.
Times here are minutes at the traffic's pace, so that the look-ahead is the same distance for slow traffic as for fast.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import autopilot, motion, pairs, separation, simd
from envs_native.airspace.enroute.pairs import Pairs
from envs_native.airspace.enroute.state import WAITING, EnrouteState
from envs_native.airspace.vector import Vector, where
from envs_native.trees import select

HORIZON = 5  # minutes; altitudes are forecast for each whole one
ALERT_MINUTES = 4.0
REACH = 2 * geo.SPEED * HORIZON
TRACKED = 8  # others for each aircraft, against which its alert and its options are worked out


class Line(NamedTuple):
    """A straight flight through the air. An aircraft that has to turn on to it is on it from `begins` on."""

    place: Vector
    velocity: Vector
    begins: Array
    ends: Array  # on arriving


class Picture(NamedTuple):
    """The traffic as it is seen. The last axis of each leaf is the aircraft, `simd.widened`, as in all that follows."""

    place: Vector
    heading: Vector
    homeward: Vector
    speed: Array
    scale: Array  # of the map
    enters: Array  # 0 once it has
    steered: Array
    to_go: Array
    held: Line  # if it goes on as it does
    direct: Line  # on its own navigation
    altitudes: Array  # [HORIZON + 1, N] if it goes on as it does
    direct_altitudes: Array


class Window(NamedTuple):
    """It is empty if it ends before it begins."""

    begins: Array
    ends: Array


class Approach(NamedTuple):
    """Of two aircraft within their window."""

    miss: Array  # the least distance; far above the separation if there is no window
    side: Array  # that of their whole lines, above zero if the other passes anticlockwise
    minutes: Array  # until the least distance
    to_conflict: Array  # minutes until they are within their alert radius, or inf


class Encounters(NamedTuple):
    """Tables [C, N] of some pairs."""

    own: Picture
    other: Picture
    window: Window
    resumed_window: Window  # if this aircraft goes back to its planned levels
    radius: Array
    held: Approach  # if both go on as they do
    resumed: Approach  # if this aircraft goes back to its own navigation
    both_resumed: Approach


def turned_line(place: Vector, heading: Vector, speed: Array, onto: Vector, pace: Array) -> Line:
    """After a turn from `heading` to `onto`, an aircraft is where it would be had it flown straight for half of it."""
    half_tangent = jnp.abs(heading.cross(onto)) / jnp.maximum(1 + heading.dot(onto), 1e-3)
    lead = motion.turn_radius(speed * pace) * half_tangent
    return Line(place + (heading - onto) * lead, onto * speed, lead / speed, jnp.full_like(speed, HORIZON))


def forecast(state: EnrouteState, offset: Array | float) -> Array:
    """Altitudes [HORIZON + 1, N], if each aircraft keeps `offset` ft above its planned levels."""
    now, then = state.flights.stage_and_next(state.age)
    minutes = jnp.arange(HORIZON + 1)[:, None] / state.conditions.pace
    first, second = (
        jnp.ceil(jnp.maximum(begins - state.age, 0.0) / geo.STEP_MINUTES - 1e-3) * geo.STEP_MINUTES
        for begins in (0.0, then.begins)  # a clearance is given at the start of a step
    )
    reach = now.rate * jnp.maximum(jnp.minimum(minutes, second) - first, 0.0)
    midway = motion.towards_level(state.altitude, now.level + offset, reach)
    return motion.towards_level(midway, then.level + offset, then.rate * jnp.maximum(minutes - second, 0.0))


def picture_of(config: AirspaceConfig, state: EnrouteState, curved: bool) -> Picture:
    aircraft = state.aircraft
    progress = state.progress
    pace = state.conditions.pace
    place = state.seen
    speed = aircraft.speed / pace
    planned = state.flights.stage_and_next(state.age)[0].speed
    to_go = autopilot.distance_to_go(state)

    homeward = simd.stored(autopilot.own_heading(state, place))
    onto, is_on_course = simd.stored(_after_one_step(aircraft, homeward))
    direct = turned_line(place, aircraft.heading, speed, onto, pace)
    ground_speed = jnp.maximum((homeward * planned + state.conditions.wind).length(), 0.1) / pace
    arrives = direct.begins + to_go / ground_speed + geo.STEP_MINUTES * pace
    direct = direct._replace(
        velocity=onto * (planned / pace), ends=jnp.where(is_on_course, jnp.minimum(arrives, HORIZON), HORIZON)
    )
    onward = aircraft.heading * ((planned + progress.speed_offset) / pace)
    straight = Line(place, onward, jnp.zeros_like(speed), jnp.full_like(speed, HORIZON))

    direct_altitudes = forecast(state, 0.0)
    picture = Picture(
        place=place,
        heading=aircraft.heading,
        homeward=homeward,
        speed=speed,
        scale=motion.map_scale(place, curved) * jnp.ones_like(speed),
        enters=jnp.maximum(-state.age, 0.0) * pace,
        steered=progress.steered,
        to_go=to_go,
        held=select(progress.steered, straight, direct),
        direct=direct,
        altitudes=forecast(state, progress.level_offset) if "level" in config.manoeuvres else direct_altitudes,
        direct_altitudes=direct_altitudes,
    )
    return simd.widened(picture)


def _after_one_step(aircraft: motion.Aircraft, wanted: Vector) -> tuple[Vector, Array]:
    """How far an aircraft gets with its turn, and whether that is all of it.

    A longer turn is looked at step by step, so that an alert can stop it on a line that is known to be clear.
    """
    most = Vector.towards(jnp.minimum(motion.SIDEWAYS / aircraft.speed * geo.STEP_MINUTES, math.pi / 2))
    local = wanted.seen_along(aircraft.heading)
    reached = local.x >= most.x
    return where(reached, wanted, aircraft.heading.turned(Vector(most.x, jnp.copysign(most.y, local.y)))), reached


def visible(config: AirspaceConfig, state: EnrouteState) -> Array:
    """Flights are seen for some minutes before they enter, as a controller sees the next sector's."""
    return state.flying | ((state.status == WAITING) & (-state.age <= config.notice))


def window_of(own: Picture, other: Picture, altitudes: Array, theirs: Array, band: float = 0.0) -> Window:
    """From the first to the last whole minute in which the two come within 1,000 ft, and `band` more."""
    gap = theirs - altitudes
    begins = jnp.full(gap.shape[1:], HORIZON + 1.0)
    ends = jnp.zeros(gap.shape[1:])
    for minute in range(HORIZON):
        low = jnp.minimum(gap[minute], gap[minute + 1])
        high = jnp.maximum(gap[minute], gap[minute + 1])
        close = jnp.maximum(low, -high) < separation.VERTICAL + band
        begins = jnp.where(close, jnp.minimum(begins, minute), begins)
        ends = jnp.where(close, minute + 1.0, ends)
    return Window(jnp.maximum(begins, jnp.maximum(own.enters, other.enters)), ends)


def only(valid: Array, window: Window) -> Window:
    return simd.stored(window._replace(ends=jnp.where(valid, window.ends, -1.0)))


def approach(line: Line, theirs: Line, window: Window, scale: Array, radius: Array | float) -> Approach:
    offset = (theirs.place - line.place) * (1 / scale)
    drift = theirs.velocity - line.velocity
    begins = jnp.maximum(window.begins, line.begins)
    ends = jnp.minimum(window.ends, jnp.minimum(line.ends, theirs.ends))
    slowness = 1 / jnp.sqrt(drift.dot(drift) + 1e-6)
    closest = -offset.dot(drift) * slowness**2
    minutes = jnp.maximum(jnp.minimum(closest, ends), begins)
    miss = jnp.where(begins <= ends, (offset + drift * minutes).length(), REACH)
    side = offset.cross(drift) * slowness
    touches = closest - jnp.sqrt(jnp.maximum(radius**2 - side**2, 0.0)) * slowness
    return Approach(miss, side, minutes, jnp.where(miss < radius, jnp.clip(touches, begins, minutes), jnp.inf))


def tracked(config: AirspaceConfig, picture: Picture, present: Array) -> Pairs:
    """For each aircraft, the others that are nearest and will pass closest."""
    count = max(TRACKED, config.neighbours)
    present = simd.widened(present)
    band = 3 * autopilot.LEVEL_STEP if "level" in config.manoeuvres else 0.0

    def visit(best: Array, block: Pairs) -> Array:
        own, other = block.both(picture)
        window = window_of(own, other, own.altitudes, other.altitudes, band)
        held, resumed = (approach(line, other.held, window, own.scale, 0.0) for line in (own.held, own.direct))
        distance = (other.place - own.place).length()
        rank = jnp.minimum(held.miss, resumed.miss) + distance / 4
        keys = pairs.ranked(block, rank, (window.begins <= window.ends) & (distance < REACH))
        return pairs.lowest(keys if block.complete else jnp.concatenate([best, keys]), count)

    nobody = jnp.full((count, len(present)), pairs.NOBODY, jnp.int32)
    return pairs.listed_in(pairs.fold(visit, nobody, picture.place, present, REACH))


def encounters(config: AirspaceConfig, picture: Picture, block: Pairs) -> Encounters:
    own, other = block.both(picture)

    def window_with(altitudes: Array, theirs: Array) -> Window:
        return only(block.valid, window_of(own, other, altitudes, theirs))

    window = window_with(own.altitudes, other.altitudes)
    resumed = both_resumed = window
    if "level" in config.manoeuvres:
        resumed = window_with(own.direct_altitudes, other.altitudes)
        both_resumed = window_with(own.direct_altitudes, other.direct_altitudes)
    # Two that already fly within the margin, as on parallel routes, are in conflict only if they come closer still.
    distance = (other.place - own.place).length() / own.scale
    radius = simd.stored(jnp.clip(distance - 0.01, separation.RADIUS, config.alert_radius))
    return Encounters(
        own,
        other,
        window,
        resumed,
        radius,
        held=simd.stored(approach(own.held, other.held, window, own.scale, radius)),
        resumed=simd.stored(approach(own.direct, other.held, resumed, own.scale, radius)),
        both_resumed=simd.stored(approach(own.direct, other.direct, both_resumed, own.scale, radius)),
    )


def alerts(found: Encounters) -> Array:
    """[N] own navigation leads into a conflict. So an alert lasts until it is safe to go back to that."""
    to_conflict = jnp.minimum(
        found.resumed.to_conflict, jnp.where(found.own.steered, found.both_resumed.to_conflict, jnp.inf)
    )
    return to_conflict.min(0) < ALERT_MINUTES
