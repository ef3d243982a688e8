"""The controller's look at the house before a throw, and the positions of the stones that it estimates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import pilot, sheet, steering
from envs_native.curling.rules import Game
from envs_native.curling.sheet import CELL, CELLS, FARTHEST, WIDEST
from envs_native.curling.view import raster


class Look(NamedTuple):
    game: Game  # after it
    lookout: Array
    position: Array  # [8, 2] the estimated positions of the stones
    owner: Array  # [8] -1 for one that was not seen


def look(game: Game) -> Look:
    """Slide a fresh stone to the lookout, and turn it.

    A stone's estimated position is the mean of the raster points that it covers. `sight.locate` finds the same in the
    rasters themselves; here only the 4 × 4 points round each stone are tested.
    """
    lookout = pilot.choose_lookout(raster(game))
    controls = jax.vmap(pilot.steer, (None, 0))(pilot.plan_look(lookout), jnp.arange(pilot.LOOK_TICKS))
    game, offset, heading = steering.slide(game, controls, len(pilot.LOOK_HEADINGS))
    ahead, aside, count = covered_points(offset, heading[:, None])
    total = on_sheet(ahead, aside, heading[:, None]).sum(0)
    count = count.sum(0)
    position = jnp.array([sheet.SPAWN[0], lookout]) + total / jnp.maximum(count, 1)[:, None]
    return Look(game, lookout, position, jnp.where((count > 0) & ~game.current, game.owner, -1))


def covered_points(offset: Array, heading: Array) -> tuple[Array, Array, Array]:
    """Of the raster points that stones at `offset` [..., 2] cover: the sums ahead and aside, and their number."""
    cos = jnp.cos(jnp.radians(heading))
    sin = jnp.sin(jnp.radians(heading))
    row = (FARTHEST - (offset[..., 0] * cos + offset[..., 1] * sin)) / CELL
    column = (WIDEST - (offset[..., 0] * sin - offset[..., 1] * cos)) / CELL
    down, across = np.divmod(np.arange(16), 4)
    rows = jnp.floor(row)[..., None] + down - 1
    columns = jnp.floor(column)[..., None] + across - 1
    covered = (rows - row[..., None]) ** 2 + (columns - column[..., None]) ** 2 <= (sheet.RADIUS / CELL) ** 2
    covered &= (rows >= 0) & (rows < CELLS) & (columns >= 0) & (columns < CELLS)
    ahead = jnp.where(covered, FARTHEST - CELL * rows, 0.0).sum(-1)
    aside = jnp.where(covered, WIDEST - CELL * columns, 0.0).sum(-1)
    return ahead, aside, covered.sum(-1)


def on_sheet(ahead: Array, aside: Array, heading: Array) -> Array:
    """[..., 2] the offset along the sheet's axes."""
    cos = jnp.cos(jnp.radians(heading))
    sin = jnp.sin(jnp.radians(heading))
    return jnp.stack([ahead * cos + aside * sin, ahead * sin - aside * cos], -1)
