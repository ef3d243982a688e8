"""The stones that a thrower finds in its rasters as it steers, placed by its dead reckoning."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.curling.features import GLANCE, Reckoning
from envs_native.curling.look import covered_points, on_sheet
from envs_native.curling.rules import Game
from envs_native.curling.sheet import STONES


class Sightings(NamedTuple):
    """Of the raster points that each stone has covered in this throw. `sight.cluster` finds their means in rasters."""

    total: Array  # [8, 2]
    points: Array  # [8]

    @property
    def position(self) -> Array:
        return self.total / jnp.maximum(self.points, 1)[:, None]

    def owner(self, game: Game) -> Array:
        """[8] -1 for a stone that has not been sighted."""
        return jnp.where(self.points > 0, game.owner, -1)


def none_yet() -> Sightings:
    return Sightings(jnp.zeros((STONES, 2)), jnp.zeros(STONES))


def glance(before: Sightings, game: Game, reckoning: Reckoning) -> Sightings:
    """With the raster of this tick, if it is one of those that are searched."""
    ahead, aside, count = covered_points(game.position - game.place, game.heading)
    counts = (game.owner >= 0) & ~game.current & ~game.released & (game.tick % GLANCE == 0)
    total = on_sheet(ahead, aside, reckoning.heading) + count[:, None] * reckoning.position
    kept = game.tick > 0
    return Sightings(kept * before.total + counts[:, None] * total, kept * before.points + counts * count)
