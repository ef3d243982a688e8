"""The Modified Voltage Potential resolver (Hoekstra, van Gent and Ruigrok, 2002), as BlueSky applies it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import detection, motion, pairs, separation
from envs_native.airspace.enroute.motion import Aircraft, Clearance, Path
from envs_native.airspace.enroute.pairs import Pairs
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.vector import Vector, where
from envs_native.trees import prepend

PARTS = 6  # resolutions in a step; BlueSky makes 24
HEAD_ON = 10 / motion.METRES_PER_NM  # a smaller miss has no side, so both turn left, as in BlueSky
FASTEST_CLOSING = 1100 / 60


class LeftToMvp(NamedTuple):
    """In place of actions: the simulator resolves conflicts by itself, within the step."""


class Resolution(NamedTuple):
    """For each aircraft, [N]."""

    change: Vector  # of its velocity
    lasts: Array  # minutes until its last conflict's closest approach; 0 with no conflict
    crowded: Array  # another is within the zone


def resolve(config: AirspaceConfig, aircraft: Aircraft, present: Array) -> Resolution:
    """Each conflict pushes an aircraft so that the closest approach moves to the zone's edge, and the pushes add up."""
    zone = config.mvp_radius * config.mvp_factor

    def visit(found: Resolution, block: Pairs) -> Resolution:
        own, other = block.both(aircraft)
        offset = other.place - own.place
        drift = other.heading * other.speed - own.heading * own.speed
        distance = jnp.maximum(offset.length(), 1e-6)
        rate = jnp.maximum(drift.dot(drift), 1e-9)
        minutes = -offset.dot(drift) / rate
        closest = offset + drift * minutes
        miss = closest.length()
        gap = other.altitude - own.altitude

        half_time = jnp.sqrt(jnp.maximum(config.mvp_radius**2 - miss**2, 0.0) / rate)
        rise = jnp.where(jnp.abs(other.climb - own.climb) < 1e-3, 1e-3, other.climb - own.climb)
        begins = jnp.maximum(minutes - half_time, -gap / rise - separation.VERTICAL / jnp.abs(rise))
        ends = jnp.minimum(minutes + half_time, -gap / rise + separation.VERTICAL / jnp.abs(rise))
        conflict = block.valid & (miss < config.mvp_radius) & (begins <= ends) & (ends > 0)
        conflict &= begins < config.mvp_minutes

        away = where(miss > HEAD_ON, closest, Vector(offset.y, -offset.x)).unit()
        # The new line is to touch the zone, which it does nearer than the old closest approach.
        slant = jnp.arcsin(jnp.minimum(zone / distance, 1.0)) - jnp.arcsin(jnp.minimum(miss / distance, 1.0))
        wanted = jnp.where((zone < distance) & (miss < distance), zone / jnp.cos(slant), zone)
        push = away * jnp.where(conflict, (miss - wanted) / jnp.maximum(jnp.abs(minutes), 1e-3), 0.0)
        return Resolution(
            found.change + push.map(lambda table: table.sum(0)),
            jnp.maximum(found.lasts, jnp.where(conflict, jnp.maximum(minutes, 1e-3), 0.0).max(0)),
            found.crowded
            | (block.valid & (distance < config.mvp_radius) & (jnp.abs(gap) < separation.VERTICAL)).any(0),
        )

    zeros = jnp.zeros_like(aircraft.speed)
    blank = Resolution(Vector(zeros, zeros), zeros, jnp.zeros_like(present))
    return pairs.fold(visit, blank, aircraft.place, present, FASTEST_CLOSING * config.mvp_minutes + config.mvp_radius)


def noticed(config: AirspaceConfig, state: EnrouteState) -> Array:
    """[N] the aircraft that MVP avoids. It has a policy's notice of those that have yet to enter."""
    return state.moving | detection.visible(config, state)


def fly_step(
    config: AirspaceConfig, state: EnrouteState, clearance: Clearance, curved: bool
) -> tuple[Aircraft, Path, Array]:
    """One step, in which an aircraft follows MVP until its closest approaches are past, and otherwise `clearance`.

    Also returns the minutes that this will still last.
    """
    minutes = geo.STEP_MINUTES / PARTS
    wind = state.conditions.wind
    present = noticed(config, state)

    def part(carry: tuple[Aircraft, Array], _: None) -> tuple[tuple[Aircraft, Array], Path]:
        aircraft, resolving = carry
        found = resolve(config, aircraft, present)
        resolving = jnp.maximum(
            found.lasts, jnp.where(found.crowded & (resolving > 0), minutes, 0.0) + resolving - minutes
        )
        velocity = aircraft.heading * aircraft.speed + wind + found.change
        heading = motion.heading_for(velocity.unit(), aircraft.speed, wind)
        followed = clearance._replace(heading=where((resolving > 0) & state.flying, heading, clearance.heading))
        aircraft = motion.fly(aircraft, followed, wind, curved, minutes)
        return (aircraft, resolving), Path(aircraft.place, aircraft.altitude)

    first = state.aircraft
    (last, resolving), path = jax.lax.scan(part, (first, state.progress.resolving), length=PARTS)
    return last, prepend(Path(first.place, first.altitude), path), resolving
