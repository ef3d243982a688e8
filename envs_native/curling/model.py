"""A quick model of a throw, from the thrower's features to the sheet that it leaves. A search tries throws in it.

It knows only the stones that the look found, and begins where the stone is about to be released. Arrays end in an axis
over the throws. Submissions carry this file, so it uses only what numpy shares with jax.numpy.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import features, pilot, sheet
from envs_native.curling.sheet import BUTTON, RADIUS, STONES, STONES_PER_TEAM

CONTACTS = 7  # after so many, stones pass through what they meet
SIGHT_ERROR = 0.8  # the deviation of a found stone's place along each axis: the look's 0.67, and its creeping
WEIGHT_ERROR = 0.002  # that of the length of a roll, as a share of it
UNSEEN = 260.0  # from the button: where a stone that the look did not find is taken to lie
FARTHEST_SHOWN = 300.0  # from the button, in an afterstate
ROOM = BUTTON[0] - sheet.LEFT - RADIUS  # from the centre line to a stone that touches a wall
THROWN = STONES_PER_TEAM - 1  # the last of the thrower's own rows is always free

_ROWS = np.arange(STONES)[:, None]
_FIRST, _SECOND = np.triu_indices(STONES, 1)
_CODES = np.concatenate([16.0 * _FIRST + _SECOND, 16.0 * _ROWS[:, 0] + STONES])[:, None]  # of pairs, then of walls
_ASIDE = 1e4 * (1 + _ROWS)  # where empty rows are put, out of every stone's way


class Sliding(NamedTuple):
    """Stones [8, throws], from the button. All slow alike, so on a clock that slows with them they move evenly."""

    x: Array
    y: Array
    vx: Array  # over the whole clock
    vy: Array
    left: Array  # [throws] of the clock, from 1 to 0


Repeat: TypeAlias = "Callable[[int, Callable[[Sliding], Sliding], Sliding], Sliding]"


def in_python(times: int, step: Callable[[Sliding], Sliding], stones: Sliding) -> Sliding:
    for _ in range(times):
        stones = step(stones)
    return stones


def come_to_rest(stones: Sliding, present: Array, repeat: Repeat) -> tuple[Array, Array]:
    """The x and y of each stone after the roll. The side walls are endless, and so have no posts."""
    stones = repeat(CONTACTS, _next_contact, stones._replace(y=jnp.where(present, stones.y, _ASIDE)))
    return stones.x + stones.vx * stones.left, stones.y + stones.vy * stones.left


def _next_contact(stones: Sliding) -> Sliding:
    x, y, vx, vy, left = stones
    dx, dy, wx, wy = (part[_FIRST] - part[_SECOND] for part in (x, y, vx, vy))
    closing = dx * wx + dy * wy
    gap = dx * dx + dy * dy - 4 * RADIUS**2
    discriminant = closing * closing - (wx * wx + wy * wy) * gap
    meets = (closing < -1e-2) & (discriminant >= 0)
    pairs = jnp.where(meets, gap / jnp.where(meets, jnp.sqrt(jnp.abs(discriminant)) - closing, 1.0), 2.0)
    walls = jnp.where(vx != 0, (ROOM - jnp.sign(vx) * x) / (jnp.abs(vx) + 1e-9), 2.0)
    times = jnp.maximum(jnp.concatenate([pairs, walls]), 0)
    time = _least(times)
    code = _least(jnp.where(times <= time + 1e-6, _CODES, 256.0)).astype(np.int32)
    due = time < left
    time = jnp.minimum(time, left)
    x = x + vx * time
    y = y + vy * time
    sign = due * ((code >> 4 == _ROWS) * 1.0 - (code & 15 == _ROWS))
    at_wall = code & 15 == STONES
    nx = jnp.where(at_wall, 1.0, sum(sign * x))
    ny = jnp.where(at_wall, 0.0, sum(sign * y))
    impulse = (1 + at_wall) * (nx * sum(sign * vx) + ny * sum(sign * vy)) / (nx * nx + ny * ny + 1e-9)
    kept = jnp.where(sign == 0, sheet.ROLL_DAMPING, 1.0)  # a contact damps the other stones once more
    return Sliding(x, y, kept * vx - sign * impulse * nx, kept * vy - sign * impulse * ny, left - time)


def _least(rows: Array) -> Array:
    """Of 36 rows. XLA's own minimum over them is several times slower on a CPU."""
    for count in (18, 9):
        rows = jnp.minimum(rows[:count], rows[count:])
    for count in (3, 1):
        rows = jnp.minimum(jnp.minimum(rows[:count], rows[count : 2 * count]), rows[2 * count :])
    return rows[0]


class ThrowModel:
    """See `capabilities.Model`."""

    noise_size = 2 * STONES + 1

    def __init__(self, point_reward: float, repeat: Repeat = in_python) -> None:
        self._point_reward = point_reward
        self._repeat = repeat

    def __call__(self, seen: Array, actions: Array, noise: Array) -> tuple[Array, Array]:
        board = features.read_board(seen)
        rows = seen[features.BOARD :].reshape(STONES, -1)
        found = rows[:, 0] > 0
        present = (found | (_ROWS[:, 0] == THROWN))[:, None]
        stones = self._released(features.LENGTH * rows[:, 1:3], found, actions.T, noise.T)
        x, y = come_to_rest(stones, present, self._repeat)

        closes = board.throws_left.sum() == 0
        some_unseen = found[STONES_PER_TEAM:].sum() < STONES_PER_TEAM
        points = closes * _points(jnp.sqrt(x * x + y * y), present, some_unseen)
        lead = board.score[board.team] + points
        score = lead * (jnp.arange(2) == board.team)[:, None]
        standing = features.board_features(board._replace(score=score), board.team)
        afterstate = jnp.concatenate([standing, _sorted_rows(x, y, present)])
        return afterstate.T, self._point_reward * points + (closes & (board.end == 1)) * jnp.sign(lead)

    def _released(self, places: Array, found: Array, actions: Array, noise: Array) -> Sliding:
        mark = places[STONES_PER_TEAM] * found[STONES_PER_TEAM]
        aim_x, aim_y, slope, force = pilot.within_limits(features.to_throw(actions, mark))
        brink = pilot.BRINK - BUTTON[1]
        ahead = pilot.TRAVEL * force / jnp.sqrt(1 + slope * slope) * (1 + WEIGHT_ERROR * noise[-1])
        thrown = _ROWS == THROWN
        x = jnp.where(thrown, aim_x + slope * (brink - aim_y), places[:, :1] + SIGHT_ERROR * noise[:STONES])
        y = jnp.where(thrown, brink, places[:, 1:] + SIGHT_ERROR * noise[STONES:-1])
        return Sliding(x, y, thrown * slope * ahead, thrown * ahead, jnp.ones_like(ahead))


def _points(distance: Array, present: Array, some_unseen: Array) -> Array:
    """The thrower's points less the other team's, if the end closes. A stone that was not found never scores."""
    own, other = jnp.where(present, distance, jnp.inf).reshape(2, STONES_PER_TEAM, -1)
    their_best = jnp.minimum(other.min(0), jnp.where(some_unseen, UNSEEN, jnp.inf))
    return jnp.asarray(sum((own < their_best) * 1 - (other < own.min(0))))


def _in_view(x: Array, y: Array) -> Array:
    """Whether the next look would find a stone."""
    y = y + BUTTON[1] - pilot.FAR
    found = x != x
    for angle in np.radians(pilot.LOOK_HEADINGS).tolist():
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        near = x * cos + y * sin < sheet.FARTHEST + RADIUS - 1
        found = found | (near & (jnp.abs(x * sin - y * cos) < sheet.WIDEST + RADIUS - 1))
    return found


def _sorted_rows(x: Array, y: Array, present: Array) -> Array:
    """[48, throws] rows as in `features.stone_features`, which also say whether the next look would find the stone.

    The sheet is mirrored so that its nearest stone lies to the right, since that changes nothing of its value.
    """
    distance = jnp.where(present, jnp.sqrt(x * x + y * y), jnp.inf)
    teams = []
    for first in (0, STONES_PER_TEAM):
        stones = [[distance[row], x[row], y[row]] for row in range(first, first + STONES_PER_TEAM)]
        for low, high in ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2)):  # a sorting network
            swap = stones[high][0] < stones[low][0]
            pairs = list(zip(stones[low], stones[high]))  # noqa: B905 (submissions run on old Pythons)
            stones[low] = [jnp.where(swap, late, early) for early, late in pairs]
            stones[high] = [jnp.where(swap, early, late) for early, late in pairs]
        teams.append(jnp.array(stones))
    distance, x, y = jnp.concatenate(teams).swapaxes(0, 1)
    own, other = distance[0], distance[STONES_PER_TEAM]
    side = jnp.where(jnp.where(own < other, x[0], x[STONES_PER_TEAM]) < 0, -1.0, 1.0)
    places = (jnp.minimum(part, FARTHEST_SHOWN) / features.LENGTH for part in (side * x, y, distance))
    scores = distance < jnp.where(_ROWS < STONES_PER_TEAM, other, own)
    values = jnp.stack([jnp.ones_like(x), *places, scores, _in_view(x, y)], 1)
    return jnp.where((distance < jnp.inf)[:, None], values, 0.0).reshape(-1, x.shape[-1])
