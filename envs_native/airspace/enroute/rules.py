"""What one step's flying comes to: arrivals, losses of separation, costs and rewards."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import autopilot, motion, observe, separation
from envs_native.airspace.enroute.detection import ALERT_MINUTES, Encounters
from envs_native.airspace.enroute.motion import Aircraft, Path
from envs_native.airspace.enroute.state import EnrouteState, Progress
from envs_native.trees import select

STRAY = 100.0  # NM beyond the airspace at which a flight is given up
LEAST_TURN = math.sin(math.radians(1))  # that counts as a manoeuvre
LOSS_PENALTY = 30.0
EXIT_PENALTY = 30.0
CONFLICT_PENALTY = 0.25
URGENCY_PENALTY = 6.0
DELAY_PENALTY = 2.0  # for a step's time lost
MANOEUVRE_PENALTY = 0.02
LEVEL_PENALTY = 0.03  # for a step 1,000 ft off the planned level


class Flown(NamedTuple):
    """What a simulator made of one step."""

    aircraft: Aircraft
    path: Path
    resolving: Array  # [N] above zero while MVP steers
    ticket: Array


def settle(
    before: EnrouteState, flown: Flown, progress: Progress, size: float, curved: bool
) -> tuple[EnrouteState, Array]:
    """The state after the step, and the reward [N] for what happened in it. `progress` has the step's instructions."""
    moving = before.moving
    enters = jnp.where(before.age <= 0, -before.age / geo.STEP_MINUTES, -1.0)
    share = jnp.where(moving, 1 - jnp.maximum(enters, 0.0), 0.0)  # of the step, in which it was in the airspace
    progress = progress._replace(steered=progress.steered | (flown.resolving > 0), resolving=flown.resolving)
    aircraft = select(moving, flown.aircraft, before.aircraft)
    after = before._replace(aircraft=aircraft, progress=progress, step=before.step + 1, ticket=flown.ticket)

    to_go = autopilot.distance_to_go(before)
    arrives = before.flying & _reaches_goal(before, flown.path)
    exits = (
        before.flying & ~arrives & (jnp.maximum(jnp.abs(aircraft.place.x), jnp.abs(aircraft.place.y)) > size + STRAY)
    )
    distance = flown.path.place.map(lambda values: jnp.diff(values, axis=0)).length().sum(0) * share
    lost_time = jnp.where(
        before.flying & ~arrives, _lost_time(before, to_go - autopilot.distance_to_go(after), curved), 0.0
    )
    manoeuvres = before.flying & _manoeuvres(before, after)

    found = separation.measure(flown.path, moving, enters, curved)
    losses = jax.lax.population_count(found.marks).sum(0)
    progress = progress._replace(
        leg=autopilot.next_leg(after),
        flown=progress.flown + jnp.where(moving, distance, 0.0),
        delay=progress.delay + lost_time,
        lost=progress.lost | (losses > 0),
    )
    length = before.flights.length
    clean = arrives & ~progress.lost
    off_level = jnp.abs(aircraft.altitude - before.flights.stages.level[:, -1]) > 300
    gains = {
        "pairs": jax.lax.population_count(found.marks & ~before.marks).sum(0) / 2,
        "entry_pairs": found.at_entry / 2,
        "conflicts": found.at_end / 2,
        "nmac_pairs": found.collisions / 2,
        "nmac": found.colliding / 2,
        "severity": found.at_end / 2,  # `foreseen` adds as much again
        "minutes": share * geo.STEP_MINUTES,
        "manoeuvres": manoeuvres,
        "exited": exits,
        "arrived": arrives,
        "deviation": jnp.where(arrives, (before.progress.flown + to_go) / length - 1, 0.0),
        "delay": jnp.where(arrives, progress.delay, 0.0),
        "off_level": arrives & off_level,
        "clean": clean,
        "clean_deviation": jnp.where(clean, progress.flown / length - 1, 0.0),
    }
    tally = before.tally._replace(
        closest=jnp.minimum(before.tally.closest, found.closest),
        **{name: getattr(before.tally, name) + gain for name, gain in gains.items()},
    )
    cost = LOSS_PENALTY * losses + EXIT_PENALTY * exits + DELAY_PENALTY * lost_time / geo.STEP_MINUTES
    cost += MANOEUVRE_PENALTY * manoeuvres + LEVEL_PENALTY * jnp.abs(progress.level_offset) / 1000
    status = jnp.where(arrives, geo.ARRIVED, jnp.where(exits, geo.EXITED, before.status))
    return after._replace(status=status, progress=progress, marks=before.marks | found.marks, tally=tally), -cost


def foreseen(found: Encounters) -> tuple[Array, Array]:
    """For the conflicts that lie ahead of each aircraft [N]: the reward, and its part of the paper's severity."""
    weight = observe.conflict_weight(found.held)
    penalty = jnp.where(found.held.to_conflict < ALERT_MINUTES, CONFLICT_PENALTY + URGENCY_PENALTY * weight, 0.0)
    return -penalty.sum(0), jnp.where(weight > 0.5, weight, weight / 4).sum(0) / 2


def _reaches_goal(state: EnrouteState, path: Path) -> Array:
    offset = path.place[:-1] - state.flights.goal
    move = path.place[1:] - path.place[:-1]
    is_last_leg = state.flights.waypoint(state.progress.leg)[1] <= 0
    return is_last_leg & (geo.closest_approach(offset, move, 0.0, 1.0).min(0) <= geo.ARRIVAL_RADIUS**2)


def _lost_time(state: EnrouteState, gained: Array, curved: bool) -> Array:
    """The step's minutes, less those in which its plan would have come as much nearer to the waypoint."""
    place = state.aircraft.place
    wind = state.conditions.wind
    speed = state.flights.stage_and_next(state.age)[0].speed
    track = (state.flights.waypoint(state.progress.leg)[0] - place).unit()
    ground_speed = track.dot(motion.heading_for(track, speed, wind) * speed + wind)
    return geo.STEP_MINUTES - gained / (jnp.maximum(ground_speed, 0.1) * motion.map_scale(place, curved))


def _manoeuvres(before: EnrouteState, after: EnrouteState) -> Array:
    """A step with a change of heading, speed or level to resolve a conflict, or the first of the way back."""
    was, now = before.progress, after.progress
    turns = jnp.abs(before.aircraft.heading.cross(after.aircraft.heading)) > LEAST_TURN
    changes = (was.speed_offset != now.speed_offset) | (was.level_offset != now.level_offset)
    return (turns & (was.steered | now.steered)) | changes
