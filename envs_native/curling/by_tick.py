"""Curling as the competition plays it: one step is one tick."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete, TimeStep
from envs_native.batch_last import batch_last
from envs_native.capabilities import Baseline
from envs_native.curling import coach, features, model, players, rewards, rules, sheet, sightings
from envs_native.curling.base import CurlingBase, board, repeated
from envs_native.curling.config import CurlingConfig
from envs_native.curling.features import FRAMES, Reckoning
from envs_native.curling.rules import Game
from envs_native.curling.sightings import Sightings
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
    sightings: Sightings | None = None


class CurlingByTick(CurlingBase):
    def __init__(self, config: CurlingConfig, shortest: int = 1000) -> None:
        action = Discrete(TABLE) if config.actions == "table" else Box(2)
        self._shows = config.rasters if config.observation == "competition" else "state"
        longest = 2 * sheet.STONES * (sheet.DECISIONS + sheet.LONGEST_ROLL)
        super().__init__(config, action, longest, shortest, taught=self._shows == "stones" and config.reward == "score")

    def begin(self, key: Array, game: Game) -> tuple[TickState, TimeStep]:
        frames = paint(game) * EVERY_BYTE if self._shows == "image" else None
        reckoning = features.start_reckoning()
        sighted = sightings.glance(sightings.none_yet(), game, reckoning) if self._shows == "stones" else None
        state = TickState(game, reckoning, frames, players.tremors(key), sighted)
        return state, self._observe(state, jnp.zeros(2))

    def step(self, key: Array, state: TickState, action: Array) -> tuple[TickState, TimeStep]:
        before = state.game
        control = self.control(key, state, jnp.asarray(action)[before.team])
        game = self.advance(key, before, control)
        fresh = game.tick == 0
        reckoning = features.reckon(state.reckoning, jnp.nan_to_num(control))
        reckoning = select(fresh, features.start_reckoning(), reckoning)
        frames = state.frames
        if frames is not None:
            frames = jnp.where(fresh, 0, frames >> 8) + paint(game) * jnp.where(fresh, EVERY_BYTE, TOP_BYTE)
        sighted = state.sightings and sightings.glance(state.sightings, game, reckoning)
        state = TickState(game, reckoning, frames, state.tremor, sighted)
        return state, self._observe(state, rewards.reward(self.config, before, game))

    def control(self, key: Array, state: TickState, action: Array) -> Array:
        """The force and the turn for the thrower's action."""
        if self.config.actions != "table":
            return features.from_box(action)
        script_key = jax.random.fold_in(key, 1)
        scripted = jnp.stack([players.control(name, script_key, state.game, state.tremor) for name in SCRIPTS])
        from_table = features.from_table(jnp.clip(action, 0, TABLE - 1))
        return jnp.where(action > RESERVED, from_table, scripted[RESERVED - action])

    def advance(self, key: Array, game: Game, control: Array) -> Game:
        config = self.config
        noise = jax.random.uniform(key, minval=-1.0)
        return rules.tick(game, control, noise, close_jump=config.close_jump, fair_end_reward=config.fair_end_reward)

    def practice(self) -> "Practice":
        return Practice(self.config, shortest=100)

    def advice(self, state: TickState) -> Array:
        assert state.sightings
        advise = coach.table_advice if self.config.actions == "table" else coach.box_advice
        return advise(
            coach.Shown(board(state.game), state.reckoning, state.sightings.position, state.sightings.owner(state.game))
        )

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

    def baselines_on_request(self) -> Mapping[str, Baseline]:
        def coached(key: Array, state: TickState, timestep: TimeStep) -> Array:
            advice = self.advice(state)
            return jnp.stack([advice.argmax() if self.config.actions == "table" else advice] * 2)

        return {"coach": coached} if self._shows == "stones" else {}

    def ticks(self, states: TickState) -> Game:
        return states.game

    def global_state(self, game: Game, team: Array) -> Array:
        held = Reckoning(game.place, game.velocity[game.slot], game.heading, game.tick)
        extra = jnp.concatenate([game.velocity / features.SPEED, game.current[:, None]], -1)
        stones = features.stone_features(game.position, game.owner, team, extra)
        return jnp.concatenate([features.board_features(board(game), team), features.motion_features(held), stones])

    def _observe(self, state: TickState, reward: Array) -> TimeStep:
        game = state.game
        if sighted := state.sightings:
            private = features.sighting_features(state.reckoning, sighted.position, sighted.owner(game), game.team)
            return self.timestep(game, reward, private)
        image = None
        if state.frames is not None:
            packed = jnp.where(jnp.arange(2)[:, None] == game.team, state.frames, -1)
            image = jax.lax.bitcast_convert_type(packed, jnp.int8).reshape(2, sheet.CELLS, sheet.CELLS, FRAMES)
        return self.timestep(game, reward, features.motion_features(state.reckoning), image)


class Practice(CurlingByTick):
    """The same ticks while a stone is held. Its roll takes no steps, and is that of the quick model."""

    def control(self, key: Array, state: TickState, action: Array) -> Array:
        return features.from_table(action) if self.config.actions == "table" else features.from_box(action)

    def advance(self, key: Array, game: Game, control: Array) -> Game:
        moved = rules.move(game, control, jnp.zeros(()), self.config.close_jump)
        present = moved.owner >= 0
        rested = _at_rest(moved.position, moved.velocity * moved.released, present)
        rolled = moved._replace(position=jnp.where(present[:, None], rested, 0.0), velocity=jnp.zeros_like(rested))
        is_over = moved.released | (moved.tick >= sheet.DECISIONS)
        after = select(is_over, rules.finish_throw(rolled, self.config.fair_end_reward), moved)
        return select(game.done, game, after)


@batch_last
def _at_rest(position: Array, velocity: Array, present: Array) -> Array:
    button = jnp.array(sheet.BUTTON)[:, None]
    x, y = (position - button).swapaxes(0, 1)
    vx, vy = sheet.ROLL_TIME * velocity.swapaxes(0, 1)
    return (
        jnp.stack(model.come_to_rest(model.Sliding(x, y, vx, vy, jnp.ones_like(x[0])), present, repeated), 1) + button
    )
