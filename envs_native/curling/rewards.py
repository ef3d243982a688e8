"""Each team's reward for a step."""

import jax.numpy as jnp
from jax import Array

from envs_native.curling.config import CurlingConfig
from envs_native.curling.rules import Game
from envs_native.curling.sheet import STONES_PER_TEAM

FORFEIT_DISTANCE = 200.0


def reward(config: CurlingConfig, before: Game, after: Game) -> Array:
    """[2] for the step from `before` to `after`."""
    if config.reward == "competition":
        return after.reward
    if config.reward == "shaped":
        return shaped(before)
    lead = after.score - after.score[::-1]
    earlier_lead = before.score - before.score[::-1]
    ends_now = after.done & ~before.done
    return config.point_reward * (lead - earlier_lead) + ends_now * jnp.sign(lead)


def shaped(game: Game) -> Array:
    """The original trainer's reward for the tick that follows `game`: by mean distances, whatever the score."""
    own = game.owner == jnp.arange(2)[:, None]
    begun = STONES_PER_TEAM - game.throws_left
    total = jnp.where(own, game.distance, 0.0).sum(-1) + FORFEIT_DISTANCE * (begun - own.sum(-1))
    mean = total / jnp.maximum(begun, 1)
    other = 1 - game.team
    rolling = jnp.where(begun[other] == 0, 125 - game.distance[game.slot], mean[other] - mean[game.team]) / 1000
    earned = jnp.where(game.released, rolling, -0.02 * (game.tick > 50))
    return jnp.where((jnp.arange(2) == game.team) & ~game.done, earned, 0.0)
