"""Curling with one decision for each stone, which the controller of `pilot` carries out."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Box, TimeStep
from envs_native.capabilities import Baseline
from envs_native.curling import features, pilot, players, rewards, rules, steering
from envs_native.curling.base import CurlingBase, board, repeated
from envs_native.curling.config import CurlingConfig
from envs_native.curling.look import Look, look
from envs_native.curling.model import ThrowModel
from envs_native.curling.rules import Game
from envs_native.curling.sheet import DECISIONS, LONGEST_ROLL, STONES
from envs_native.trees import select

# `random` and `push` bypass the controller. They signal that by these values of an action's weight.
AT_RANDOM = -np.inf
PUSHED = np.inf


class ThrowState(NamedTuple):
    game: Game  # with a fresh stone on the spawn
    look: Look
    tremor: Array  # the noise on each throw of the `skip` baseline
    last_throw: tuple[Array, Array]  # its key's data and its action, from which a picture can replay it


def mark(seen: Look) -> Array:
    return features.mark(seen.position, seen.owner, seen.game.team)


def plan(seen: Look, action: Array) -> Array:
    return pilot.plan_throw(features.to_throw(jnp.nan_to_num(action), mark(seen)), seen.lookout)


class CurlingByThrow(CurlingBase):
    def __init__(self, config: CurlingConfig) -> None:
        shortest = STONES if config.crowded else 2 * STONES - config.opening
        modelled = (config.reward, config.observation) == ("score", "competition")
        super().__init__(config, Box(3), 2 * STONES, shortest, modelled=modelled)

    def begin(self, key: Array, game: Game) -> tuple[ThrowState, TimeStep]:
        no_throw = jax.random.key_data(key), jnp.zeros(3)
        return self._look(game, players.tremors(key), no_throw, jnp.zeros(2))

    def model(self) -> ThrowModel:
        return ThrowModel(self.config.point_reward, repeated)

    def step(self, key: Array, state: ThrowState, action: Array) -> tuple[ThrowState, TimeStep]:
        before = state.game
        action = jnp.asarray(action, float)[state.game.team]
        controls, noise = self._inputs(key, action, state.look)
        is_scripted = jnp.isinf(action[2])
        game = select(is_scripted, before, state.look.game)
        game = steering.deliver(game, controls, self.config.close_jump)
        game = rules.roll(game, noise)
        game = rules.finish_throw(game, self.config.fair_end_reward)
        game = select(before.done, before._replace(reward=jnp.zeros(2)), game)
        last_throw = jax.random.key_data(key), action
        return self._look(game, state.tremor, last_throw, rewards.reward(self.config, before, game))

    def baselines(self) -> Mapping[str, Baseline]:
        def skip(key: Array, state: ThrowState, timestep: TimeStep) -> Array:
            throw = players.skip_throw(state.game, state.tremor)
            return jnp.tile(features.from_throw(throw, mark(state.look)), (2, 1))

        return {
            "random": lambda key, state, timestep: jnp.full((2, 3), AT_RANDOM, float),
            "push": lambda key, state, timestep: jnp.full((2, 3), PUSHED, float),
            "skip": skip,
        }

    def sparring_partner(self) -> Baseline:
        def partner(key: Array, state: ThrowState, timestep: TimeStep) -> Array:
            throw = players.varied_throw(key, state.game, state.tremor, state.look.owner >= 0)
            return jnp.tile(features.from_throw(throw, mark(state.look)), (2, 1))

        return partner

    def ticks(self, states: ThrowState) -> Game:
        before = jax.tree.map(lambda leaf: leaf[:-1], (states.game, states.look))
        throws = jax.tree.map(lambda leaf: leaf[1:], states.last_throw)
        replay = jax.jit(jax.vmap(self._replay))
        games, begun = jax.device_get(replay(*before, *throws))
        return jax.tree.map(lambda leaf, last: np.concatenate([leaf[begun], last[-1:]]), games, states.game)

    def global_state(self, game: Game, team: Array) -> Array:
        stones = features.stone_features(game.position, jnp.where(game.current, -1, game.owner), team)
        return jnp.concatenate([features.board_features(board(game), team), stones])

    def _inputs(self, key: Array, action: Array, seen: Look) -> tuple[Array, Array]:
        """The force and turn on each tick for which the stone may be held, and the noise of each that it may roll."""
        draws = jax.random.uniform(key, (2 * DECISIONS + LONGEST_ROLL,), minval=-1.0)
        at_random = jax.vmap(features.from_box)(draws[LONGEST_ROLL:].reshape(DECISIONS, 2))
        course = pilot.COURSE.reshape(2 * DECISIONS, -1).T
        planned = jnp.matmul(plan(seen, action), course, precision="highest").reshape(DECISIONS, 2)
        scripted = jnp.where(action[2] == PUSHED, jnp.array(players.PUSH), at_random)
        return jnp.where(jnp.isinf(action[2]), scripted, planned), draws[:LONGEST_ROLL]

    def _look(
        self, game: Game, tremor: Array, last_throw: tuple[Array, Array], reward: Array
    ) -> tuple[ThrowState, TimeStep]:
        seen = look(game)
        stones = features.stone_features(seen.position, seen.owner, game.team)
        return ThrowState(game, seen, tremor, last_throw), self.timestep(game, reward, stones)

    def _replay(self, game: Game, seen: Look, key_data: Array, action: Array) -> tuple[Game, Array]:
        """One throw by `rules.tick`: the game before each tick, and whether that tick belongs to the throw."""
        controls, noise = self._inputs(jax.random.wrap_key_data(key_data), action, seen)

        def one_tick(loop: tuple[Game, Array, Array], _: None) -> tuple[tuple[Game, Array, Array], tuple[Game, Array]]:
            game, rolled, going = loop
            after = rules.tick(game, controls[game.tick], noise[rolled], close_jump=self.config.close_jump)
            still_going = going & (after.tick > 0) & ~after.done
            return (after, rolled + game.released, still_going), (game, going)

        return jax.lax.scan(one_tick, (game, jnp.int32(0), jnp.bool_(True)), length=DECISIONS + LONGEST_ROLL)[1]
