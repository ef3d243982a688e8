"""Games that do not begin on an empty sheet."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import rules, sheet
from envs_native.curling.config import CurlingConfig
from envs_native.curling.rules import Game
from envs_native.curling.sheet import BUTTON, RADIUS, STONES, STONES_PER_TEAM
from envs_native.trees import select

SPREADS = (25.0, 80.0)  # the least and the greatest deviation of a sheet's stones from the button
REACH = (BUTTON[0] - sheet.LEFT - RADIUS - 1, 125.0)  # how far aside, and how far short, a stone may lie
OUT_SHARE = 0.25  # of the stones on a crowded sheet, those that have been taken out
OUT = (170.0, 450.0)  # how far past the button those lie
_SLOTS = np.arange(STONES)


def opening(key: Array, config: CurlingConfig) -> Game:
    """How a game begins: with the first `env.opening` stones lying at random about the house."""
    if not config.opening:
        return rules.new_game()
    return _under_way(jax.random.fold_in(key, 2), jnp.int32(config.opening), jnp.int32(0), jnp.zeros(2, jnp.int32), 0.0)


def for_training(key: Array, config: CurlingConfig) -> Game:
    """With probability `env.crowded` a game at any later throw of either end, with stones at random."""
    if not config.crowded:
        return opening(key, config)
    choice_key, sheet_key = jax.random.split(jax.random.fold_in(key, 3))
    is_crowded, thrown, end, lead = jax.random.uniform(choice_key, (4,))
    end = (end < 0.5).astype(jnp.int32)
    points = jnp.array([-3, -2, -2, -1, -1, -1, -1, 1, 1, 2])[(10 * lead).astype(jnp.int32)]  # green had the last stone
    score = end * jnp.maximum(jnp.array([points, -points]), 0)
    crowded = _under_way(sheet_key, 1 + (thrown * (STONES - 1)).astype(jnp.int32), end, score, OUT_SHARE)
    return select(is_crowded < config.crowded, crowded, opening(key, config))


def _under_way(key: Array, thrown: Array, end: Array, score: Array, out_share: float) -> Game:
    near_key, other_key = jax.random.split(key)
    spread, is_out, depth = jax.random.uniform(other_key, (3, STONES))
    x, y = (SPREADS[0] + spread[0] * (SPREADS[1] - SPREADS[0])) * jax.random.normal(near_key, (2, STONES))
    x = jnp.clip(x, -REACH[0], REACH[0])
    y = jnp.where(is_out < out_share, OUT[0] + depth * (OUT[1] - OUT[0]), jnp.maximum(y, -REACH[1]))
    for slot in range(1, STONES - 1):  # a stone that overlaps an earlier one slides on until it is clear
        clear = jnp.sqrt(jnp.maximum((2 * RADIUS + 0.5) ** 2 - (x[:slot] - x[slot]) ** 2, 0))
        places = jnp.append(y[slot], jnp.maximum(y[:slot] + clear + 0.01, y[slot]))
        is_free = (jnp.abs(places[:, None] - y[:slot]) >= clear).all(-1)
        y = jnp.where(slot == _SLOTS, jnp.where(is_free, places, jnp.inf).min(), y)
    owner = jnp.where(thrown >= _SLOTS, (end + _SLOTS) % 2, -1).astype(jnp.int32)
    position = jnp.where((thrown > _SLOTS)[:, None], jnp.stack([x, y], -1) + jnp.array(BUTTON), 0.0)
    return rules.new_game()._replace(
        position=jnp.where((thrown == _SLOTS)[:, None], jnp.array(sheet.SPAWN), position),
        owner=owner,
        team=(end + thrown) % 2,
        end=end,
        throws_left=STONES_PER_TEAM - (owner == jnp.arange(2)[:, None]).sum(-1, dtype=jnp.int32),
        score=score,
    )
