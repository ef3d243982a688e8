"""Matches in which each side plays as a submission, under the referee that the registry names for the env."""

import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from rich.console import Console
from rich.progress import track

from bridges.processes import SimulatorError
from jaxmarl_lab import keys, registry
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.analysis.ratings import distinct_shares
from jaxmarl_lab.config.schema import Part
from jaxmarl_lab.evaluation.episodes import DISTINCT, Results
from jaxmarl_lab.exporting.submissions import write_submission
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.trees import Params, take


class Trained(NamedTuple):
    """A run's weights, with the algorithm and the env that they are for."""

    path: Path
    algorithm: Algorithm
    env_part: Part
    params: Params  # [seeds, ...]

    @property
    def refusal(self) -> str:
        return f"This match is between submissions, and the run in {self.path}"


Side = Trained | Path | str
"""A run, a program, or the name of a baseline."""


def match(env_name: str, own: Side, other: Side, seeds: int, episode_seed: int, games: int) -> Results:
    module, _, name = str(registry.ENVS[env_name].referee).partition(":")
    play = getattr(import_module(module), name)
    console = Console(stderr=True)
    game_keys = jax.vmap(jax.random.fold_in, (None, 0))(keys.stream(keys.TEST, episode_seed), np.arange(games))
    played: list[dict[str, Any]] = []
    for place in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            entrants = _entrant(own, place, Path(folder, "policy")), _entrant(other, place, Path(folder, "opponent"))
            try:
                with closing(play(entrants, game_keys)) as results:
                    hidden = not console.is_terminal
                    for result in track(results, "playing", games, console=console, transient=True, disable=hidden):
                        played.append(result)
            except SimulatorError as error:
                so_far = (
                    f" Until then the match score was {np.mean([game['match_score'] for game in played]):.3f}."
                    if played
                    else ""
                )
                raise RunError(f"In game {len(played) + 1}, {error}.{so_far}") from None
    stacked = {name: np.array([game[name] for game in played], float) for name in played[0]}
    by_seed = {name: values.reshape(seeds, games, *values.shape[1:]) for name, values in stacked.items()}
    by_seed[DISTINCT] = distinct_shares(by_seed.pop("layout"))
    return by_seed


def _entrant(side: Side, place: int, folder: Path) -> Path | str:
    if not isinstance(side, Trained):
        return side
    params = take(side.params, place % len(jax.tree.leaves(side.params)[0]))
    return write_submission(side.algorithm, params, folder, side.refusal)
