"""The controller's look at the house, and where the stones seem to lie after it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import pilot, rules, sheet
from envs_native.curling.rules import Game
from envs_native.curling.sheet import CELL, CELLS, FARTHEST, WIDEST
from envs_native.curling.view import raster


class Look(NamedTuple):
    game: Game  # after it
    lookout: Array
    position: Array  # [8, 2] where the stones seem to lie
    owner: Array  # [8] -1 for one that was not seen


def look(game: Game) -> Look:
    """Slide a fresh stone to the lookout, and turn it.

    A stone seems to lie at the mean of the raster points that it covers. That is what `sight.locate` finds in the
    rasters themselves; here only the 4 × 4 points round each stone are tested.
    """

    def slide(game: Game, control: Array) -> tuple[Game, tuple[Array, Array]]:
        game = rules.move(game, control, jnp.zeros(()), close_jump=True)
        return game, (game.position - game.place, game.heading)

    lookout = pilot.choose_lookout(raster(game))
    controls = jax.vmap(pilot.steer, (None, 0))(pilot.plan_look(lookout), jnp.arange(pilot.LOOK_TICKS))
    game, poses = jax.lax.scan(slide, game, controls)
    offset, heading = (part[-len(pilot.LOOK_HEADINGS) :] for part in poses)
    cos, sin = (part(jnp.radians(heading))[:, None] for part in (jnp.cos, jnp.sin))
    row = (FARTHEST - (offset[..., 0] * cos + offset[..., 1] * sin)) / CELL  # [views, 8]
    column = (WIDEST - (offset[..., 0] * sin - offset[..., 1] * cos)) / CELL
    down, across = np.divmod(np.arange(16), 4)
    rows = jnp.floor(row)[..., None] + down - 1
    columns = jnp.floor(column)[..., None] + across - 1
    covered = (rows - row[..., None]) ** 2 + (columns - column[..., None]) ** 2 <= (sheet.RADIUS / CELL) ** 2
    covered &= (rows >= 0) & (rows < CELLS) & (columns >= 0) & (columns < CELLS)
    ahead, aside = (jnp.where(covered, part, 0.0).sum(-1) for part in (FARTHEST - CELL * rows, WIDEST - CELL * columns))
    count = covered.sum((0, 2))
    total = jnp.stack([(ahead * cos + aside * sin).sum(0), (ahead * sin - aside * cos).sum(0)], -1)
    position = jnp.array([sheet.SPAWN[0], lookout]) + total / jnp.maximum(count, 1)[:, None]
    return Look(game, lookout, position, jnp.where((count > 0) & ~game.current, game.owner, -1))
