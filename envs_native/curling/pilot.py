"""The throw controller: slide up to look at the house, back off, line up and deliver.

A held stone moves linearly with its force, so the whole course is planned ahead and needs no sight of where it is.
Submissions carry this file, so it uses only what numpy shares with jax.numpy.
"""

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
LET_GO = RELEASE_LINE - RADIUS + 1  # the y at which the stone is released
WIDEST_LINE, STEEPEST_LINE, WEIGHT_RANGE = 120.0, 0.6, 1.15  # what an action of 1 means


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
        (0, 2, _slide(16, 14)),
        (1, 3, np.full(5, 1 / 5)),
    ):
        course[now : now + len(amounts), channel, term] = amounts
        now += len(amounts)
    course[now:, 0, 4] = 1.0  # to the end, in case a collision has held the stone up
    return course


COURSE = _course()
LOOK_TICKS = int(np.flatnonzero(COURSE[:, 1, 1])[0])
RUN_UP, RUN_UP_SPEED = _response(np.ones(15)).tolist()  # for each unit of force
TRAVEL = DT / (1 - ROLL_DAMPING)  # of a released stone, for each unit of speed


def plan_throw(action: Array) -> Array:
    """The terms of `COURSE` for an action of three numbers from -1 to 1.

    They are where the line crosses y = 500, its slope, and the weight: the logarithm of how far down the sheet the
    stone would roll, 0 being level with the button. The slope is lessened if the run-up would begin in a wall.
    """
    line, slope, weight = jnp.clip(action, -1, 1)
    depth = BUTTON[1] - LET_GO
    force = depth * jnp.exp(WEIGHT_RANGE * weight) / (TRAVEL * RUN_UP_SPEED)
    reach, room = depth + RUN_UP * force, BUTTON[0] - LEFT - RADIUS - 2
    line = WIDEST_LINE * line
    slope = jnp.clip(STEEPEST_LINE * slope, (line - room) / reach, (line + room) / reach)
    secant = jnp.sqrt(1 + slope * slope)
    force = jnp.minimum(force * secant, MAX_FORCE)
    run = RUN_UP * force / secant
    x, y = line - slope * (depth + run), LET_GO - run - LOOKOUT[1]  # from the lookout to where the run-up begins
    sense = jnp.where(y < 0, -1.0, 1.0)  # the stone keeps facing the house
    facing = jnp.degrees(jnp.arctan2(jnp.abs(y), sense * x))
    aim = jnp.degrees(jnp.arctan2(1.0, slope))
    return jnp.array([1.0, facing - LOOK_HEADINGS[-1], sense * jnp.sqrt(x * x + y * y), aim - facing, force])


def steer(plan: Array, tick: Array) -> Array:
    """The force and the turn on this tick of a throw. Before `LOOK_TICKS` they are the same for every plan."""
    return (jnp.asarray(COURSE)[jnp.minimum(tick, DECISIONS - 1)] * plan).sum(-1)
