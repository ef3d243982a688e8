"""Own navigation along a flight plan, and the instructions by which a policy takes an aircraft off it."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.enroute import motion
from envs_native.airspace.enroute.motion import Clearance
from envs_native.airspace.enroute.state import EnrouteState, Progress
from envs_native.airspace.vector import Vector, where

SPEED_STEP = 15 / 60
SPEED_OFFSETS = (-2 * SPEED_STEP, SPEED_STEP)  # about the 6% less and 3% more that a jet has in cruise
LEVEL_STEP = 1000.0
LEVEL_OFFSETS = (-2 * LEVEL_STEP, 2 * LEVEL_STEP)


class Instruction(NamedTuple):
    turn: float = 0.0  # radians to the left
    speed: float = 0.0
    level: float = 0.0


HEADINGS = tuple(Instruction(turn) for turn in (*geo.TURNS, math.radians(25), math.radians(-25)))
RESUME = len(HEADINGS)  # the action that goes back to own navigation
OTHERS = {
    "speed": (Instruction(speed=SPEED_STEP), Instruction(speed=-SPEED_STEP)),
    "level": (Instruction(level=LEVEL_STEP), Instruction(level=-LEVEL_STEP)),
}


def instructions(config: AirspaceConfig) -> tuple[Instruction, ...]:
    """What each action does."""
    chosen = [instruction for name, both in OTHERS.items() if name in config.manoeuvres for instruction in both]
    return (*HEADINGS, Instruction(), *chosen)


def distance_to_go(state: EnrouteState) -> Array:
    waypoint, beyond = state.flights.waypoint(state.progress.leg)
    return (waypoint - state.aircraft.place).length() + beyond


def own_heading(state: EnrouteState, place: Vector) -> Vector:
    """For the next waypoint. An aircraft that could only circle round that flies straight on until it has room."""
    aircraft = state.aircraft
    wind = state.conditions.wind
    offset = state.flights.waypoint(state.progress.leg)[0] - place
    radius = motion.turn_radius(aircraft.speed)
    local = offset.seen_along((aircraft.heading * aircraft.speed + wind).unit())
    from_centre = Vector(local.x, jnp.abs(local.y) - radius).length()
    out_of_reach = from_centre < radius - geo.ARRIVAL_RADIUS / 2
    return where(
        out_of_reach | ~state.flying, aircraft.heading, motion.heading_for(offset.unit(), aircraft.speed, wind)
    )


def next_leg(state: EnrouteState) -> Array:
    """A waypoint is done where the turn for the next leg has to begin, or once it has been passed abeam."""
    leg = state.progress.leg
    if state.flights.beyond.shape[1] == 1:
        return leg
    for _ in range(2):  # waypoints may be closer than a step is long
        waypoint, beyond = state.flights.waypoint(leg)
        previous = where(leg > 0, state.flights.waypoint(jnp.maximum(leg - 1, 0))[0], state.flights.start)
        inbound = (waypoint - previous).unit()
        outbound = (state.flights.waypoint(leg + 1)[0] - waypoint).unit()
        half_tangent = jnp.abs(inbound.cross(outbound)) / jnp.maximum(1 + inbound.dot(outbound), 1e-3)
        speed = state.aircraft.speed
        lead = motion.turn_radius(speed) * jnp.minimum(half_tangent, 1.0) + speed * geo.STEP_MINUTES / 2
        offset = waypoint - state.aircraft.place
        is_done = (offset.length() < lead) | (offset.dot(inbound) < 0)
        leg += state.flying & (beyond > 0) & is_done
    return leg


def instruct(config: AirspaceConfig, state: EnrouteState, action: Array) -> tuple[Clearance, Progress]:
    """Aircraft in alert do as `action` says, and the others navigate by themselves."""
    steered = (state.status == geo.ALERT) & (action != RESUME)
    turn = Vector(jnp.ones(()), jnp.zeros(()))
    faster = higher = jnp.zeros(())
    for choice, instruction in enumerate(instructions(config)):  # a gather would not be vectorised
        turn = where(action == choice, Vector.towards(jnp.asarray(instruction.turn)), turn)
        faster = jnp.where(action == choice, instruction.speed, faster)
        higher = jnp.where(action == choice, instruction.level, higher)
    progress = state.progress._replace(
        steered=steered,
        speed_offset=jnp.where(steered, jnp.clip(state.progress.speed_offset + faster, *SPEED_OFFSETS), 0.0),
        level_offset=jnp.where(steered, jnp.clip(state.progress.level_offset + higher, *LEVEL_OFFSETS), 0.0),
    )
    aircraft = state.aircraft
    stage = state.flights.stage_and_next(state.age)[0]
    clearance = Clearance(
        heading=where(steered, aircraft.heading.turned(turn), own_heading(state, aircraft.place)),
        speed=stage.speed + progress.speed_offset,
        level=jnp.where(state.flying, stage.level + progress.level_offset, aircraft.altitude),
        rate=stage.rate,
    )
    return clearance, progress
