"""Observations, and the meaning of actions.

Submissions carry this file, so it uses only what numpy shares with jax.numpy.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.curling import pilot, sheet
from envs_native.curling.sheet import BUTTON, DT, LEFT, MAX_FORCE, MAX_TURN, MIN_FORCE, RADIUS, RIGHT, TOP

FRAMES = 4  # rasters in a stack
GLANCE = 3  # ticks from one raster in which stones are sought to the next
BOARD = 16  # features of the scoreboard
TABLE_SIDE = 6
LENGTH = 60.0  # the unit of positions in features
SPEED = 100.0  # the unit of velocities in features
FINE = 10.0  # a throw's line passes its mark at FINE × sinh(SPREAD × action), so up to 183 aside
SPREAD = 3.6
STEEPEST = 0.6  # the slope of an action of 1
WEIGHTS = 1.31  # the logarithm of the weight of an action of 1, over that of a draw
DRAW = BUTTON[1] - pilot.BRINK


class Board(NamedTuple):
    """What the competition tells both teams."""

    team: Array  # the thrower
    released: Array
    end: Array
    throws_left: Array  # [2]
    score: Array  # [2]


class Reckoning(NamedTuple):
    """Dead reckoning of a held stone from its thrower's actions. It models the walls, and not other stones."""

    position: Array
    velocity: Array
    heading: Array
    tick: Array


def from_box(action: Array) -> Array:
    """The force and the turn for two numbers from -1 to 1."""
    force, turn = jnp.clip(action, -1, 1)
    return jnp.array([MIN_FORCE + (force + 1) / 2 * (MAX_FORCE - MIN_FORCE), MAX_TURN * turn])


def from_table(action: Array) -> Array:
    """The force and the turn for a number from 0 to 35."""
    return jnp.array([MIN_FORCE + 60.0 * (action // TABLE_SIDE), -MAX_TURN + 12.0 * (action % TABLE_SIDE)])


def mark(position: Array, owner: Array, team: Array) -> Array:
    """The aiming point of `team`: the opponent's stone nearest to the button, or else the button, which is (0, 0)."""
    offset = position - jnp.array(BUTTON)
    theirs = owner == 1 - team
    squared = jnp.where(theirs, offset[:, 0] ** 2 + offset[:, 1] ** 2, jnp.inf)
    return theirs.any() * offset[squared.argmin()]


def to_throw(action: Array, mark: Array) -> pilot.Throw:
    """From three numbers from -1 to 1: how far beside `mark` the line passes, its slope, and the weight."""
    aside, slope, weight = jnp.clip(action, -1, 1)
    x = mark[0] + FINE * jnp.sinh(SPREAD * aside)
    return pilot.Throw(x, mark[1], STEEPEST * slope, DRAW * jnp.expm1(WEIGHTS * weight))


def from_throw(throw: pilot.Throw, mark: Array) -> Array:
    aside = throw.x + throw.slope * (mark[1] - throw.y) - mark[0]
    weight = jnp.log1p(throw.depth / DRAW) / WEIGHTS
    return jnp.array([jnp.arcsinh(aside / FINE) / SPREAD, throw.slope / STEEPEST, weight])


def start_reckoning() -> Reckoning:
    return Reckoning(jnp.array(sheet.SPAWN), jnp.zeros(2), jnp.zeros(()) + sheet.SPAWN_HEADING, jnp.zeros(()))


def reckon(before: Reckoning, control: Array) -> Reckoning:
    heading = before.heading + control[1]
    free = before.position + DT * before.velocity
    within = jnp.clip(free, jnp.array([LEFT, TOP]) + RADIUS, jnp.array([RIGHT - RADIUS, jnp.inf]))
    push = DT * control[0] * jnp.array([jnp.cos(jnp.radians(heading)), jnp.sin(jnp.radians(heading))])
    velocity = sheet.HELD_DAMPING * jnp.where(within == free, before.velocity, -before.velocity) + push
    return Reckoning(2 * within - free, velocity, heading, before.tick + 1)


def motion_features(stone: Reckoning) -> Array:
    """[7] position, velocity, the heading's cosine and sine, and the share of the throw's time that has gone."""
    place = (stone.position - jnp.array([BUTTON[0], sheet.RELEASE_LINE])) / LENGTH
    angle = jnp.radians(stone.heading)
    rest = jnp.array([jnp.cos(angle), jnp.sin(angle), stone.tick / sheet.DECISIONS])
    return jnp.concatenate([place, stone.velocity / SPEED, rest])


def sighting_features(stone: Reckoning, position: Array, owner: Array, team: Array) -> Array:
    """[63] the held stone's motion, its time again in steps of four ticks, and the stones that it has sighted."""
    time = jnp.clip(stone.tick / 4 - jnp.arange(16), 0, 1)
    return jnp.concatenate([motion_features(stone), time, stone_features(position, owner, team)])


def board_features(board: Board, team: Array) -> Array:
    """[16] the original trainer's four numbers, then how the game stands for `team`. Scores [2, K] give [16, K]."""
    own = board.throws_left[team]
    lead = board.score[team] - board.score[1 - team]
    common = [board.released, board.throws_left[0] / 10, board.throws_left[1] / 10, board.team, board.end]
    has_last_stone = board.end != team
    numbers = jnp.broadcast_arrays(*common, has_last_stone, lead / 4)
    column = (-1,) + (1,) * lead.ndim
    own_marks = own + 0 * lead == jnp.arange(sheet.STONES_PER_TEAM).reshape(column)
    return jnp.concatenate([jnp.array(numbers), own_marks, jnp.clip(lead, -2, 2) == jnp.arange(-2, 3).reshape(column)])


def read_board(seen: Array) -> Board:
    """From the thrower's features. Of the scores only the difference is known, and so it is all the thrower's."""
    _, purple, green, team, end, _, lead = jnp.round(seen[:7] * jnp.array([1, 10, 10, 1, 1, 1, 4])).astype(int)
    return Board(team, jnp.zeros((), bool), end, jnp.array([purple, green]), lead * (jnp.arange(2) == team))


def stone_features(position: Array, owner: Array, team: Array, extra: Array | None = None) -> Array:
    """Four rows for `team` and four for the other, each nearest to the button first, flattened.

    A row says that there is a stone, its offset and distance from the button, and whether it would score; then `extra`.
    `owner` [8] is -1 where there is no stone to show.
    """
    offset = (position - jnp.array(BUTTON)) / LENGTH
    slot = jnp.arange(sheet.STONES)
    distance = jnp.sqrt(offset[:, 0] ** 2 + offset[:, 1] ** 2)
    nearer = (distance[:, None] < distance) | ((distance[:, None] == distance) & (slot[:, None] < slot))
    nearer = nearer & (owner >= 0)[:, None]
    same = owner[:, None] == owner
    row = jnp.where(owner < 0, -1, (owner != team) * sheet.STONES_PER_TEAM + (nearer & same).sum(0))
    scores = ~(nearer & ~same).any(0)
    values = jnp.array([jnp.ones_like(distance), offset[:, 0], offset[:, 1], distance, scores]).T
    values = values if extra is None else jnp.concatenate([values, extra], -1)
    matches = row == slot[:, None]
    return jnp.where(matches.any(1)[:, None], values[matches.argmax(1)], 0.0).reshape(-1)


def shown(board: Board, team: Array, private: Array) -> Array:
    """The features of `team`. `private` is what only the thrower knows, and only while its stone is held."""
    knows = (board.team == team) & jnp.logical_not(board.released)
    return jnp.concatenate([board_features(board, team), jnp.where(knows, private, 0.0)])
