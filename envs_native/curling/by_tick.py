"""Curling as the competition plays it: one step is one tick."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete, TimeStep
from envs_native.capabilities import Baseline
from envs_native.curling import features, players, rewards, rules, sheet
from envs_native.curling.base import CurlingBase, board
from envs_native.curling.config import CurlingConfig
from envs_native.curling.features import FRAMES, Reckoning
from envs_native.curling.rules import Game
from envs_native.curling.view import paint
from envs_native.trees import select

TABLE = features.TABLE_SIDE**2
SCRIPTS = ("random", "push", "skip")
RESERVED = -1000  # with the table, this action and those below it ask for one of the SCRIPTS
EVERY_BYTE = 0x01010101
TOP_BYTE = 0x01000000


class TickState(NamedTuple):
    game: Game
    reckoning: Reckoning
    frames: Array | None  # int32 [900]: the thrower's last four rasters, a byte of each, the oldest lowest
    tremor: Array  # the noise on each throw of the `skip` baseline


class CurlingByTick(CurlingBase):
    def __init__(self, config: CurlingConfig) -> None:
        action = Discrete(TABLE) if config.actions == "table" else Box(2)
        super().__init__(config, action, 2 * sheet.STONES * (sheet.DECISIONS + sheet.LONGEST_ROLL), min_steps=1000)

    def reset(self, key: Array) -> tuple[TickState, TimeStep]:
        game = rules.new_game()
        frames = paint(game) * EVERY_BYTE if self.config.observation == "competition" else None
        state = TickState(game, features.start_reckoning(), frames, players.tremors(key))
        return state, self._observe(state, jnp.zeros(2))

    def step(self, key: Array, state: TickState, action: Array) -> tuple[TickState, TimeStep]:
        config = self.config
        before = state.game
        action = jnp.asarray(action)[state.game.team]
        if config.actions == "table":
            script_key = jax.random.fold_in(key, 1)
            scripted = jnp.stack([players.control(name, script_key, before, state.tremor) for name in SCRIPTS])
            from_table = features.from_table(jnp.clip(action, 0, TABLE - 1))
            control = jnp.where(action > RESERVED, from_table, scripted[RESERVED - action])
        else:
            control = features.from_box(action)
        noise = jax.random.uniform(key, minval=-1.0)
        game = rules.tick(before, control, noise, close_jump=config.close_jump, fair_end_reward=config.fair_end_reward)
        fresh = game.tick == 0
        reckoning = features.reckon(state.reckoning, jnp.nan_to_num(control))
        reckoning = select(fresh, features.start_reckoning(), reckoning)
        frames = state.frames
        if frames is not None:
            frames = jnp.where(fresh, 0, frames >> 8) + paint(game) * jnp.where(fresh, EVERY_BYTE, TOP_BYTE)
        state = TickState(game, reckoning, frames, state.tremor)
        return state, self._observe(state, rewards.reward(config, before, game))

    def baselines(self) -> Mapping[str, Baseline]:
        """The action table cannot express their controls, so with it they return reserved actions."""

        def baseline(name: str) -> Baseline:
            def act(key: Array, state: TickState, timestep: TimeStep) -> Array:
                if self.config.actions == "table":
                    return jnp.full(2, RESERVED - SCRIPTS.index(name), jnp.int32)
                low = features.from_box(-jnp.ones(2))
                high = features.from_box(jnp.ones(2))
                control = players.control(name, key, state.game, state.tremor)
                return jnp.tile(2 * (control - low) / (high - low) - 1, (2, 1))

            return act

        return {name: baseline(name) for name in SCRIPTS}

    def ticks(self, states: TickState) -> Game:
        return states.game

    def global_state(self, game: Game, team: Array) -> Array:
        held = Reckoning(game.place, game.velocity[game.slot], game.heading, game.tick)
        extra = jnp.concatenate([game.velocity / features.SPEED, game.current[:, None]], -1)
        stones = features.stone_features(game.position, game.owner, team, extra)
        return jnp.concatenate([features.board_features(board(game), team), features.motion_features(held), stones])

    def _observe(self, state: TickState, reward: Array) -> TimeStep:
        image = None
        if state.frames is not None:
            packed = jnp.where(jnp.arange(2)[:, None] == state.game.team, state.frames, -1)
            image = jax.lax.bitcast_convert_type(packed, jnp.int8).reshape(2, sheet.CELLS, sheet.CELLS, FRAMES)
        return self.timestep(state.game, reward, features.motion_features(state.reckoning), image)
