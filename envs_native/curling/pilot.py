"""The throw controller: slide up to look at the house, back off, line up and deliver.

A held stone moves linearly with its force, so the whole course is planned ahead and needs no sight of where it is.
Submissions carry this file, so it uses only what numpy shares with jax.numpy.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling.sheet import (
    BUTTON,
    DECISIONS,
    DT,
    HELD_DAMPING,
    LEFT,
    MAX_FORCE,
    PAINT,
    RADIUS,
    RELEASE_LINE,
    ROLL_DAMPING,
    SPAWN,
    SPAWN_HEADING,
)

NEAR = 304.0  # a y to look from, short of any stone on the release band
FAR = 334.0  # the other, just short of the band
APPROACH = slice(10, 20), slice(12, 18)  # where the first raster shows a stone that is in the way to FAR
LOOK_HEADINGS = (71.0, 79.0, 90.0, 98.0, 105.0)  # uneven, so that each raster's points fall between the others'
BRINK = RELEASE_LINE - RADIUS - 0.3  # the y of a stone one tick before its release


def _response(forces: np.ndarray) -> np.ndarray:
    """The distance and the speed that a stone at rest has after `forces`."""
    distance = speed = 0.0
    for force in forces:
        distance = distance + DT * speed
        speed = HELD_DAMPING * speed + DT * force
    return np.array([distance, speed])


def _slide(pushing: int, braking: int) -> np.ndarray:
    """The forces that take a stone at rest one unit ahead, and leave it at rest."""
    phases = np.repeat(np.eye(2), [pushing, braking], 1)
    return np.linalg.solve(np.transpose([_response(phase) for phase in phases]), [1.0, 0.0]) @ phases


def _course() -> np.ndarray:
    """[ticks, 2, 6]: each tick's force and turn as multiples of (slide, 1, turn, distance, second turn, force)."""
    course = np.zeros((DECISIONS, 2, 6))
    now = 0
    for channel, term, amounts in (
        (0, 0, _slide(9, 15)),
        (1, 1, np.diff((SPAWN_HEADING, *LOOK_HEADINGS))),
        (1, 2, np.full(4, 1 / 4)),
        (0, 3, _slide(19, 14)),
        (1, 4, np.full(5, 1 / 5)),
    ):
        course[now : now + len(amounts), channel, term] = amounts
        now += len(amounts)
    course[now:, 0, 5] = 1.0  # to the end, in case a collision has held the stone up
    return course


COURSE = _course()
LOOK_TICKS = int(np.flatnonzero(COURSE[:, 1, 2])[0])
# For each unit of force: the longest run-up that the sheet has room for, and how far past it the stone comes to rest.
RUN_UP, _SPEED = _response(np.ones(16)).tolist()
TRAVEL = DT * _SPEED + (HELD_DAMPING * _SPEED + DT) * DT / (1 - ROLL_DAMPING)


class Throw(NamedTuple):
    """A straight line, and how hard. Places are measured from the button."""

    x: Array  # a point on the line
    y: Array
    slope: Array  # x over y
    depth: Array  # the y at which the stone would come to rest


def choose_lookout(first_raster: Array) -> Array:
    approach = first_raster[APPROACH]
    return jnp.where(((approach == PAINT[0]) | (approach == PAINT[1])).any(), NEAR, FAR)


def plan_look(lookout: Array) -> Array:
    """The terms of `COURSE` as far as they act before `LOOK_TICKS`."""
    return jnp.array([lookout - SPAWN[1], 1.0, 0.0, 0.0, 0.0, 0.0])


def within_limits(throw: Throw) -> tuple[Array, Array, Array, Array]:
    """A point (x, y) on the line, its slope, and the force of the run-up.

    The slope is lessened if the run-up would begin in a wall, and the force has its limit.
    """
    room = BUTTON[0] - LEFT - RADIUS - 1
    brink = BRINK - BUTTON[1]
    force = jnp.minimum((throw.depth - brink) / TRAVEL, MAX_FORCE)
    x = jnp.clip(throw.x, -room, room)
    y = jnp.maximum(throw.y, brink + 1)
    reach = y - brink + RUN_UP * force
    slope = jnp.clip(throw.slope, (x - room) / reach, (x + room) / reach)
    return x, y, slope, jnp.minimum(force * jnp.sqrt(1 + slope * slope), MAX_FORCE)


def plan_throw(throw: Throw, lookout: Array | float) -> Array:
    """The terms of `COURSE`."""
    x, y, slope, force = within_limits(throw)
    brink = BRINK - BUTTON[1]
    run = RUN_UP * force / jnp.sqrt(1 + slope * slope)
    x = x - slope * (y - brink + run)  # from the lookout to where the run-up begins
    y = BRINK - run - lookout
    sense = jnp.where(y < 0, -1.0, 1.0)  # the stone keeps facing the house
    facing = jnp.degrees(jnp.arctan2(jnp.abs(y), sense * x))
    aim = jnp.degrees(jnp.arctan2(1.0, slope))
    distance = sense * jnp.sqrt(x * x + y * y)
    return jnp.array([lookout - SPAWN[1], 1.0, facing - LOOK_HEADINGS[-1], distance, aim - facing, force])


def steer(plan: Array, tick: Array) -> Array:
    """The force and the turn on this tick of a throw."""
    return (jnp.asarray(COURSE)[jnp.minimum(tick, DECISIONS - 1)] * plan).sum(-1)
