"""Matches between programs, through the competition's interface and under its exact rules."""

from collections.abc import Generator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bridges.aliases import Message
from bridges.processes import START_SECONDS, SimulatorError, Worker, gather, stop_all
from envs_native.curling import Game, new_game, players, raster, sheet, tick
from envs_native.curling.base import layout_of, team_metrics
from envs_native.curling.by_tick import SCRIPTS

CALL_SECONDS = 10.0  # the competition allows one
RANGES = [(sheet.MIN_FORCE, sheet.MAX_FORCE), (-sheet.MAX_TURN, sheet.MAX_TURN)]
COLOURS = ("purple", "green")


def observation(game: Game, picture: np.ndarray, team: int) -> dict[str, Message]:
    return {
        "obs": [picture.astype(float)] if game.team == team else np.full((1, *picture.shape), -1.0),
        "team color": COLOURS[team],
        "controlled_player_index": team,
        "release": bool(game.released),
        "game round": int(game.end),
        "throws left": game.throws_left.tolist(),
        "score": game.score.tolist(),
    }


@jax.jit
def _advance(key: Array, number: Array, game: Game, control: Array, script: Array) -> tuple[Game, Array]:
    """Tick `number` of a game, by `control` or, if `script` is not negative, by that baseline."""
    noise_key, script_key = jax.random.split(jax.random.fold_in(key, number))
    scripted = jnp.stack([players.control(name, script_key, game, players.tremors(key)) for name in SCRIPTS])
    control = jnp.where(script < 0, control, scripted[script])
    noise = jax.random.uniform(noise_key, minval=-1.0)
    game = tick(game, control, noise)
    return game, raster(game)


def play(entrants: Sequence[Path | str], keys: Array) -> Generator[dict[str, Array], None, None]:
    """The first entrant's metrics in a game for each of `keys`; it is purple in the even ones.

    An entrant is the path of a submission.py, which is run in a process of its own, or the name of a baseline. One
    that fails or stalls raises SimulatorError.
    """
    workers = {
        place: Worker("bridges.curling.submission_worker")
        for place, path in enumerate(entrants)
        if isinstance(path, Path)
    }

    def ask(orders: dict[int, Message], seconds: float) -> dict[int, Message]:
        answers = {}
        for place, worker in workers.items():
            worker.send(orders[place])
        for place, worker in workers.items():
            try:
                answers[place] = gather([worker], seconds)[0]
            except SimulatorError as error:
                raise SimulatorError(f"{entrants[place]} failed: {error}") from None
        return answers

    first = jax.device_get(jax.jit(lambda: (new_game(), raster(new_game())))())
    try:
        ask({place: (entrants[place], RANGES) for place in workers}, START_SECONDS)
        for number, key in enumerate(keys):
            seeds = {place: int(jax.random.bits(jax.random.fold_in(key, place))) for place in workers}
            ask(seeds, START_SECONDS)
            game, picture = first
            ticks = 0
            while not game.done:
                observations = {place: observation(game, picture, (number + place) % 2) for place in workers}
                answers = ask(observations, CALL_SECONDS)
                thrower = (number + int(game.team)) % 2
                script = -1 if thrower in workers else SCRIPTS.index(str(entrants[thrower]))
                control = np.array(answers.get(thrower, (0.0, 0.0)))
                game, picture = jax.device_get(_advance(key, ticks, game, control, script))
                ticks += 1
            yield team_metrics(game, number % 2) | {"layout": layout_of(game)}
    finally:
        stop_all(list(workers.values()))
