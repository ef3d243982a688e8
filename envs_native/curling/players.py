"""The scripted players."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import features, pilot, sheet
from envs_native.curling.rules import Game
from envs_native.curling.sheet import BUTTON, RADIUS, STONES, STONES_PER_TEAM

PUSH = (30.0, 0.0)
HOUSE = 100 + RADIUS
TAKEOUT_WEIGHT = 0.7
SLOPES = np.array([0.0, 0.15, -0.15, 0.3, -0.3])  # in order of preference
DRAW_SPOTS = np.array([[0.0, 0.0], [45.0, -10.0], [-45.0, -10.0], [0.0, -45.0]])  # from the button, likewise
TREMOR = (0.02, 0.02, 0.02)  # in line, slope and weight; without it, a match would be one game played many times


def random_control(key: Array) -> Array:
    """The competition's random agent: any force and any turn."""
    return features.from_box(jax.random.uniform(key, (2,), minval=-1.0))


def tremors(key: Array) -> Array:
    """[16, 3] by how much the skip misses in each throw of a game."""
    return jnp.array(TREMOR) * jax.random.normal(key, (2 * STONES, 3))


def skip_throw(game: Game, tremor: Array) -> Array:
    """Take out the other team's best stone if it is in the house, and else draw, along the first line that is clear.

    The skip sees the true positions. Stones are taken where they will have crept to, so its plan holds for a throw.
    """
    lying = (game.owner >= 0) & ~game.current
    position = game.position + game.velocity * sheet.DT / (1 - sheet.HELD_DAMPING) - jnp.array(BUTTON)
    distance = jnp.where(lying & (game.owner != game.team), jnp.linalg.norm(position, axis=-1), jnp.inf)
    hit, victim = distance.min() < HOUSE, distance.argmin()
    target = jnp.where(hit, position[victim], np.repeat(DRAW_SPOTS, len(SLOPES), 0))
    slope = np.tile(SLOPES, len(DRAW_SPOTS))
    x, y = (position[:, axis] - target[:, axis, None] for axis in (0, 1))  # [lines, stones]
    aside = jnp.abs(x - slope[:, None] * y) / np.hypot(1, slope[:, None])
    gap = jnp.where(y < 0, aside, jnp.sqrt(x * x + y * y))
    gap = jnp.where(lying & ~(hit & (jnp.arange(STONES) == victim)), gap, jnp.inf).min(-1)
    best = jnp.minimum(gap, 2 * RADIUS + 5).argmax()
    (x, y), chosen = target[best], jnp.asarray(slope)[best]
    weight = jnp.log1p(y / (BUTTON[1] - pilot.LET_GO)) / pilot.WEIGHT_RANGE
    action = [(x - chosen * y) / pilot.WIDEST_LINE, chosen / pilot.STEEPEST_LINE, jnp.where(hit, TAKEOUT_WEIGHT, weight)]
    return jnp.array(action) + tremor[STONES * game.end + 2 * STONES_PER_TEAM - 1 - game.throws_left.sum()]


def skip_control(game: Game, tremor: Array) -> Array:
    return pilot.steer(pilot.plan_throw(skip_throw(game, tremor)), game.tick)
