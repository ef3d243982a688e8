"""The 30 × 30 picture that the competition shows the thrower."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import sheet
from envs_native.curling.rules import Game
from envs_native.curling.sheet import BOTTOM, BUTTON, CELLS, LEFT, RIGHT, TOP

# Segments as (x0, y0, x1, y1, value), and rings as (radius, value). Later layers cover earlier ones.
WALLS = ((LEFT, TOP, RIGHT, TOP, 6), (LEFT, TOP, LEFT, BOTTOM, 6), (RIGHT, TOP, RIGHT, BOTTOM, 6))
RINGS = ((50.0, 7), (100.0, 2))
LINES = ((100.0, 350.0, 500.0, 350.0, 7), (LEFT, 500.0, RIGHT, 500.0, 4), (300.0, TOP, 300.0, 650.0, 4))
BRUSH = 10.0
MIDDLE = 165.0  # ahead of the stone; what lies too far from this point is not painted at all

_ROW, _COLUMN = np.divmod(np.arange(CELLS * CELLS), CELLS)


def raster(game: Game) -> Array:
    """int8 [30, 30]: the view ahead of the current stone, with the farthest row first."""
    return paint(game).astype(jnp.int8).reshape(CELLS, CELLS)


def paint(game: Game) -> Array:
    """The raster as one row of 900, which a CPU fills three times as fast as 30 short ones."""
    cos = jnp.cos(jnp.radians(game.heading))
    sin = jnp.sin(jnp.radians(game.heading))
    ahead = jnp.asarray(sheet.FARTHEST - sheet.CELL * _ROW)
    aside = jnp.asarray(sheet.WIDEST - sheet.CELL * _COLUMN)
    x = game.place[0] + (ahead * cos + aside * sin)
    y = game.place[1] + (ahead * sin - aside * cos)
    middle = game.place + MIDDLE * jnp.array([cos, sin])
    picture = jnp.zeros_like(x)
    for *segment, value in WALLS:
        picture = jnp.where(_on_segment(x, y, middle, *segment), value, picture)
    squared = (x - BUTTON[0]) ** 2 + (y - BUTTON[1]) ** 2
    from_middle = jnp.linalg.norm(middle - jnp.array(BUTTON))
    for radius, value in RINGS:
        outer = jnp.where(from_middle <= 212.25 + radius, (radius + BRUSH) ** 2, -1.0)
        picture = jnp.where((squared >= (radius - BRUSH) ** 2) & (squared <= outer), value, picture)
    for *segment, value in LINES:
        picture = jnp.where(_on_segment(x, y, middle, *segment), value, picture)
    reach = jnp.where((game.owner >= 0) & ~game.current, sheet.RADIUS**2, -1.0)
    paints = jnp.where(game.owner == 0, *map(float, sheet.PAINT))
    for slot in range(sheet.STONES - 1):
        covered = (x - game.position[slot, 0]) ** 2 + (y - game.position[slot, 1]) ** 2 <= reach[slot]
        picture = jnp.where(covered, paints[slot], picture)
    return picture.astype(jnp.int32)


def _on_segment(x: Array, y: Array, middle: Array, x0: float, y0: float, x1: float, y1: float) -> Array:
    """The band is lopsided because the competition rounds a signed distance up."""
    if x0 == x1:
        side = x - x0
        middle_side = middle[0] - x0
        beyond = jnp.maximum(y0 - y, y - y1)
    else:
        side = y0 - y
        middle_side = y0 - middle[1]
        beyond = jnp.maximum(x0 - x, x - x1)
    inside = jnp.where(beyond > 0, side * side + beyond * beyond <= BRUSH**2, (side > -BRUSH - 1) & (side <= BRUSH))
    return inside & (middle_side > -213) & (middle_side <= 212)
