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
    RADIUS,
    RELEASE_LINE,
    ROLL_DAMPING,
    SPAWN,
    SPAWN_HEADING,
)

LOOKOUT = (SPAWN[0], 304.0)  # as far as a stone can go without touching one that lies on the release band
LOOK_HEADINGS = (71.0, 79.0, 90.0, 98.0, 105.0)  # uneven, so that each raster's points fall between the others'
BRINK = RELEASE_LINE - RADIUS - 0.3  # the y of a stone one tick before its release


def _response(forces: np.ndarray) -> np.ndarray:
    """The distance and the speed that a stone at rest has after `forces`."""
    distance = speed = 0.0
    for force in forces:
        distance, speed = distance + DT * speed, HELD_DAMPING * speed + DT * force
    return np.array([distance, speed])


def _slide(pushing: int, braking: int) -> np.ndarray:
    """The forces that take a stone at rest one unit ahead, and leave it at rest."""
    phases = np.repeat(np.eye(2), [pushing, braking], 1)
    return np.linalg.solve(np.transpose([_response(phase) for phase in phases]), [1.0, 0.0]) @ phases


def _course() -> np.ndarray:
    """[ticks, 2, 5]: each tick's force and turn as multiples of (1, first turn, distance, second turn, force)."""
    course, now = np.zeros((DECISIONS, 2, 5)), 0
    for channel, term, amounts in (
        (0, 0, (LOOKOUT[1] - SPAWN[1]) * _slide(8, 13)),
        (1, 0, np.diff((SPAWN_HEADING, *LOOK_HEADINGS))),
        (1, 1, np.full(4, 1 / 4)),
        (0, 2, _slide(17, 15)),
        (1, 3, np.full(5, 1 / 5)),
    ):
        course[now : now + len(amounts), channel, term] = amounts
        now += len(amounts)
    course[now:, 0, 4] = 1.0  # to the end, in case a collision has held the stone up
    return course


COURSE = _course()
LOOK_TICKS = int(np.flatnonzero(COURSE[:, 1, 1])[0])
# For each unit of force: the longest run-up that the sheet has room for, and how far past it the stone comes to rest.
RUN_UP, _SPEED = _response(np.ones(16)).tolist()
TRAVEL = DT * _SPEED + (HELD_DAMPING * _SPEED + DT) * DT / (1 - ROLL_DAMPING)


class Throw(NamedTuple):
    """A straight line, and how hard. Places are measured from the button."""

    x: Array  # a point on the line
    y: Array
    slope: Array  # x over y
    depth: Array  # the y at which the stone would come to rest


def plan_throw(throw: Throw) -> Array:
    """The terms of `COURSE`. The slope is lessened if the run-up would begin in a wall, and the force has its limit."""
    room, brink = BUTTON[0] - LEFT - RADIUS - 1, BRINK - BUTTON[1]
    force = jnp.minimum((throw.depth - brink) / TRAVEL, MAX_FORCE)
    x, y = jnp.clip(throw.x, -room, room), jnp.maximum(throw.y, brink + 1)
    reach = y - brink + RUN_UP * force
    slope = jnp.clip(throw.slope, (x - room) / reach, (x + room) / reach)
    secant = jnp.sqrt(1 + slope * slope)
    force = jnp.minimum(force * secant, MAX_FORCE)
    run = RUN_UP * force / secant
    x, y = x - slope * (y - brink + run), BRINK - run - LOOKOUT[1]  # from the lookout to where the run-up begins
    sense = jnp.where(y < 0, -1.0, 1.0)  # the stone keeps facing the house
    facing = jnp.degrees(jnp.arctan2(jnp.abs(y), sense * x))
    aim = jnp.degrees(jnp.arctan2(1.0, slope))
    return jnp.array([1.0, facing - LOOK_HEADINGS[-1], sense * jnp.sqrt(x * x + y * y), aim - facing, force])


def steer(plan: Array, tick: Array) -> Array:
    """The force and the turn on this tick of a throw. Before `LOOK_TICKS` they are the same for every plan."""
    return (jnp.asarray(COURSE)[jnp.minimum(tick, DECISIONS - 1)] * plan).sum(-1)
