"""What the two ways to control a stone share: the timestep, the metrics, pictures and submissions."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete, EnvSpec, EnvState, Observation, TimeStep
from envs_native.capabilities import Submission, match_metrics
from envs_native.curling import features, sheet, starts
from envs_native.curling.config import CurlingConfig
from envs_native.curling.model import Sliding
from envs_native.curling.rules import Game
from envs_native.settings import InputError

TEAMS = (0, 1)


def board(game: Game) -> features.Board:
    return features.Board(game.team, game.released, game.end, game.throws_left, game.score)


def repeated(times: int, step: Callable[[Sliding], Sliding], stones: Sliding) -> Sliding:
    """The model's loop, compiled once."""
    return jax.lax.fori_loop(0, times, lambda _, now: step(now), stones)


def team_metrics(game: Game, team: Array | int) -> dict[str, Array]:
    counts = {"points": game.score[team], "forfeits": game.forfeits[team], "jumps": game.jumps[team]}
    return match_metrics(game.score[team] - game.score[1 - team]) | counts


def layout_of(game: Game) -> Array:
    """Two games count as one if their scores agree, and each stone lies within its radius of the other's."""
    return jnp.concatenate([game.position.reshape(-1) / sheet.RADIUS, 2.0 * game.score])


class CurlingBase:
    """Each team is one agent. A state has the `game` as a field."""

    def __init__(
        self,
        config: CurlingConfig,
        action: Discrete | Box,
        max_steps: int,
        min_steps: int,
        modelled: bool = False,
        taught: bool = False,
    ) -> None:
        self.config = config
        obs = jax.eval_shape(lambda: self.reset(jax.random.key(0)))[1].obs
        self.spec = EnvSpec(
            num_agents=2,
            features=obs.features.shape[1:],
            image=None if obs.image is None else obs.image.shape[1:],
            image_scale=10.0,
            action=action,
            max_steps=max_steps,
            min_steps=min_steps,
            teams=TEAMS,
            score="match_score",
            lower_is_better=("forfeits", "jumps"),
            headline=("match_score", "margin"),
            modelled=modelled,
            taught=taught,
        )

    def reset(self, key: Array) -> tuple[EnvState, TimeStep]:
        return self.begin(key, starts.opening(key, self.config))

    def reset_training(self, key: Array) -> tuple[EnvState, TimeStep]:
        return self.begin(key, starts.for_training(key, self.config))

    def begin(self, key: Array, game: Game) -> tuple[EnvState, TimeStep]:
        """From a `game` with a fresh stone on the spawn."""
        raise NotImplementedError

    def ticks(self, states: EnvState) -> Game:
        """The game after every tick of an episode, from its states after every step."""
        raise NotImplementedError

    def metrics(self, state: EnvState) -> dict[str, Array]:
        return self.metrics_for(state, jnp.int32(0))

    def metrics_for(self, state: EnvState, team: Array) -> dict[str, Array]:
        return team_metrics(state.game, team)

    def layout(self, state: EnvState) -> Array:
        return layout_of(state.game)

    def render(self, states: EnvState, path: Path, title: str = "") -> None:
        from envs_native.curling.draw import draw_game

        draw_game(jax.device_get(self.ticks(states)), path, title)

    def submission(self) -> Submission:
        if self.config.observation != "competition":
            raise InputError(
                "it was trained with env.observation=state, and the competition shows no positions. "
                "Train with env.observation=competition"
            )
        modules = tuple(f"{__package__}.{name}" for name in ("sheet", "pilot", "features", "model", "sight", "entrant"))
        settings = self.config.model_dump(include={"control", "actions", "rasters", "point_reward"})
        return Submission("submission.py", "my_controller", modules, settings)

    def global_state(self, game: Game, team: Array) -> Array:
        """The global state, with the stones sorted from the view of `team`."""
        raise NotImplementedError

    def timestep(self, game: Game, reward: Array, private: Array, image: Array | None = None) -> TimeStep:
        """`private` is what the competition lets the thrower know, and `image` what it shows each team."""
        throws = jnp.arange(2) == game.team
        state = self.global_state(game, game.team)
        if self.config.observation == "state":
            opponent_state = self.global_state(game, 1 - game.team)
            obs = Observation(jnp.where(throws[:, None], state, opponent_state), state=state)
        else:
            seen = jnp.stack([features.shown(board(game), jnp.int32(team), private) for team in TEAMS])
            obs = Observation(seen, state=state, image=image)
        playing = jnp.full(2, ~game.done)
        acting = playing & throws & ~game.released
        return TimeStep(obs, reward, playing, acting, ~playing, jnp.bool_(False))
