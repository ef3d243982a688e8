"""The coach: a throw player that steers by feedback, so that it can advise a learner wherever that has got to.

It knows only what the learner is shown. It slides up to sight the stones, backs off to where its line is clearest, and
runs in at the other team's nearest stone, or else draws.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import features, sheet
from envs_native.curling.features import Board, Reckoning
from envs_native.curling.sheet import BUTTON, MAX_FORCE, MIN_FORCE, RADIUS

BRAKES, BACKS_OFF, RUNS_IN = 7, 19, 37  # the ticks on which it begins to
START_Y = 195.0  # from where it runs in
START_XS = np.array([0.0, 70.0, -70.0])  # its choices, beside a third of the way to its target's x
IN_PLAY = 150.0  # from the button: it takes out no stone that lies further
BEATABLE = 100.0  # nor one that lies further than this, if a draw would score as well
TAKEOUT_SPEED = 300.0  # more than it can reach
APPROACH = 2.2  # the speed that it wants for each unit of distance from its start
GAIN = 8.0  # its force for each unit of error in its velocity
SIDEWAYS = 4.0  # the weight of a push's squared error across its line, beside that along it
FACING = 3000.0  # the squared error that is as bad as a heading square to its line
SOFTNESS = 600.0  # the squared error that makes an action e times less likely
FORCES, TURNS = np.array([[MIN_FORCE + 60.0 * n, -sheet.MAX_TURN + 12.0 * n] for n in range(features.TABLE_SIDE)]).T


class Shown(NamedTuple):
    board: Board
    stone: Reckoning
    position: Array  # [8, 2] of the stones that it has sighted
    owner: Array  # [8] -1 for the others


def table_advice(shown: Shown) -> Array:
    """[36] the probability of each action."""
    errors = _errors(shown.stone, *_wanted(shown), FORCES[:, None])
    return jax.nn.softmax(-errors.reshape(-1) / SOFTNESS)


def box_advice(shown: Shown) -> Array:
    """[2] force and turn, from -1 to 1: a mean over the table's turns, each with its best force."""
    push, along = _wanted(shown)
    angle = jnp.radians(shown.stone.heading + TURNS)
    forces = jnp.clip(push[0] * jnp.cos(angle) + push[1] * jnp.sin(angle), MIN_FORCE, MAX_FORCE)
    weights = jax.nn.softmax(-_errors(shown.stone, push, along, forces) / SOFTNESS)
    force = (weights * forces).sum()
    return jnp.array([2 * (force - MIN_FORCE) / (MAX_FORCE - MIN_FORCE) - 1, (weights * TURNS).sum() / sheet.MAX_TURN])


def _wanted(shown: Shown) -> tuple[Array, Array]:
    """The push that it would like, and the direction of its line."""
    target, is_takeout, start = _plan(shown)
    position, velocity, _, tick = shown.stone
    place = position + sheet.DT * velocity  # where it will be when this push tells
    sliding = jnp.array([-2 * velocity[0], jnp.where(tick < BRAKES, MAX_FORCE, MIN_FORCE)])
    backing = 0.75 * GAIN * (APPROACH * (start - place) - velocity)

    distance = jnp.sqrt(((target - place) ** 2).sum())
    along = (target - place) / distance
    speed = jnp.where(is_takeout, TAKEOUT_SPEED, distance / sheet.ROLL_TIME)
    forward = (velocity * along).sum()
    braking = (sheet.HELD_DAMPING - sheet.ROLL_DAMPING) / sheet.DT * forward  # so that it slows as a roll would
    thrust = jnp.clip(GAIN * (speed - forward) - braking, MIN_FORCE, MAX_FORCE)
    running = thrust * along - GAIN * (velocity - forward * along)

    push = jnp.where(tick < BACKS_OFF, sliding, jnp.where(tick < RUNS_IN, backing, running))
    limit = jnp.where(push[1] < 0, -MIN_FORCE, MAX_FORCE)
    push = push * jnp.minimum(1, limit / jnp.sqrt((push**2).sum() + 1e-6))
    return push, jnp.where(tick < RUNS_IN, jnp.array([0.0, 1.0]), along)


def _plan(shown: Shown) -> tuple[Array, Array, Array]:
    """Where it aims, whether at a stone, and from where."""
    board, stone, position, owner = shown
    offset = position - jnp.array(BUTTON)
    distance = jnp.sqrt((offset**2).sum(-1))
    own = jnp.where(owner == board.team, distance, jnp.inf).min()
    theirs = jnp.where(owner == 1 - board.team, distance, jnp.inf)
    may_draw = (own < theirs.min()) | (board.throws_left.sum() == 0)
    is_takeout = theirs.min() < jnp.where(may_draw, BEATABLE, IN_PLAY)
    is_victim = is_takeout & (theirs == theirs.min())
    target = (is_victim[:, None] * offset).sum(0)

    starts = START_XS + target[0] / 3
    slope = (target[0] - starts) / (target[1] + BUTTON[1] - START_Y)
    x, y = (offset - target).T
    gap = jnp.where((owner >= 0) & ~is_victim & (y < 0), jnp.abs(x - slope[:, None] * y), jnp.inf).min(-1)
    way = jnp.abs(BUTTON[0] + starts - stone.position[0])  # so that it keeps to a choice that the learner has made
    best = (jnp.minimum(gap, 2 * RADIUS + 5) - way / 10).argmax()
    return jnp.array(BUTTON) + target, is_takeout, jnp.array([BUTTON[0] + starts[best], START_Y])


def _errors(stone: Reckoning, push: Array, along: Array, forces: Array | np.ndarray) -> Array:
    """How far each of `forces` [..., turns] is from the `push`."""
    angle = jnp.radians(stone.heading + TURNS)
    x = forces * jnp.cos(angle) - push[0]
    y = forces * jnp.sin(angle) - push[1]
    facing = jnp.cos(angle) * along[0] + jnp.sin(angle) * along[1]
    return (x * along[0] + y * along[1]) ** 2 + SIDEWAYS * (x * along[1] - y * along[0]) ** 2 + FACING * (1 - facing)
