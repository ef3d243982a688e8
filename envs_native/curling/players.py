"""The scripted players."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import features, pilot, sheet
from envs_native.curling.rules import Game
from envs_native.curling.sheet import BUTTON, RADIUS, STONES

PUSH = (30.0, 0.0)
IN_PLAY = 200.0  # distance from the button
TAKEOUT_DEPTH = 450.0  # the most that the controller gives
SLOPES = np.array([0.0, 0.15, -0.15, 0.3, -0.3])  # in order of preference
DRAW_SPOTS = np.array([[0.0, 0.0], [45.0, -10.0], [-45.0, -10.0], [0.0, -45.0]])  # from the button, likewise
TREMOR = (2.0, 5.0)  # noise in line and depth; without it, every game of a match would be the same


class Style(NamedTuple):
    reach: Array | float  # how far from the button it still takes a stone out
    depth: Array | float  # of a takeout
    spot: Array | float  # [2] about which it draws
    sees: Array | bool  # [8]


SKIP = Style(IN_PLAY, TAKEOUT_DEPTH, 0.0, True)


def tremors(key: Array) -> Array:
    """[16, 2] by how much the skip misses in each throw of a game."""
    return jnp.array(TREMOR) * jax.random.normal(key, (2 * STONES, 2))


def skip_throw(game: Game, tremor: Array, style: Style = SKIP) -> pilot.Throw:
    """Take out the other team's best stone if one is in play, and else draw, along the first line that is clear.

    The skip sees the true positions. Stones are taken where they will have crept to, so its plan holds for a throw.
    """
    lying = (game.owner >= 0) & ~game.current & style.sees
    position = game.position + game.velocity * sheet.DT / (1 - sheet.HELD_DAMPING) - jnp.array(BUTTON)
    distance = jnp.where(lying & (game.owner != game.team), jnp.linalg.norm(position, axis=-1), jnp.inf)
    hit = distance.min() < style.reach
    victim = distance.argmin()
    target = jnp.where(hit, position[victim], np.repeat(DRAW_SPOTS, len(SLOPES), 0) + style.spot)
    slope = np.tile(SLOPES, len(DRAW_SPOTS))
    x = position[:, 0] - target[:, 0, None]  # [lines, stones]
    y = position[:, 1] - target[:, 1, None]
    aside = jnp.abs(x - slope[:, None] * y) / np.hypot(1, slope[:, None])
    gap = jnp.where(y < 0, aside, jnp.sqrt(x * x + y * y))
    gap = jnp.where(lying & ~(hit & (jnp.arange(STONES) == victim)), gap, jnp.inf).min(-1)
    best = jnp.minimum(gap, 2 * RADIUS + 5).argmax()
    x, y = target[best]
    miss = tremor[STONES * game.end + STONES - 1 - game.throws_left.sum()]
    return pilot.Throw(x + miss[0], y, jnp.asarray(slope)[best], jnp.where(hit, style.depth, y + miss[1]))


def varied_throw(key: Array, game: Game, tremor: Array, found: Array) -> pilot.Throw:
    """Of a player like the skip, whose style follows from `key`, so that no single one can be learned by heart.

    Two in three of them know only the stones that the look has `found`, as any entry to the competition must.
    """
    sight, reach, depth, scatter, unsteadiness = jax.random.uniform(key, (5,))
    throw_key = jax.random.fold_in(key, STONES * game.end + game.throws_left.sum())
    spot = jnp.clip(60 * scatter * jax.random.normal(throw_key, (2,)), -80, 80)
    style = Style(130 + 130 * reach, TAKEOUT_DEPTH - 150 * depth**2, spot, found | (sight < 1 / 3))
    return skip_throw(game, 2 * unsteadiness * tremor, style)


def control(name: str, key: Array, game: Game, tremor: Array) -> Array:
    """A player's force and turn on this tick. `random` is the competition's: any force and any turn."""
    if name == "skip":
        return pilot.steer(pilot.plan_throw(skip_throw(game, tremor), pilot.NEAR), game.tick)
    if name == "random":
        return features.from_box(jax.random.uniform(key, (2,), minval=-1.0))
    return jnp.array(PUSH)
