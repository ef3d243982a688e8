"""Whether a run that plays matches is getting stronger: its snapshots and the baselines all play each other."""

import itertools
import logging

import numpy as np

from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.analysis.ratings import elo_ratings, score_interval
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.evaluation.episodes import DISTINCT, EpisodeRunner, learned
from jaxmarl_lab.evaluation.matches import Contender, baseline_contenders
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.files import replacing, write_text
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.logs import as_csv
from jaxmarl_lab.trees import Params, PyTree

logger = logging.getLogger("jaxmarl_lab")


def hold_round_robin(
    algorithm: Algorithm, shapes: PyTree, settings: TrainSettings, folder: RunFolder, title: str
) -> None:
    """Write payoff.csv, elo.csv and ladder.png. Each seed's snapshots play among themselves, on test episodes."""
    baselines = [
        own._replace(params=np.repeat(own.params, settings.seeds))
        for own in baseline_contenders(algorithm.env).values()
    ]
    snapshots = _spread_out(folder, shapes, settings.snapshots)
    actor = learned(algorithm)
    if not snapshots:
        return
    players = baselines + [Contender(f"step_{step}", actor, params) for step, params in snapshots.items()]
    games = settings.validation_episodes
    programs = {}
    rows = []
    payoff = np.full((settings.seeds, len(players), len(players)), 0.5)
    for earlier, later in itertools.combinations(range(len(players)), 2):
        own = players[later]
        other = players[earlier]
        if (kinds := (own.actor, other.actor)) not in programs:
            programs[kinds] = EpisodeRunner(algorithm.env, own.actor, games, settings.seeds, other.actor)
        results = programs[kinds].play((own.params, other.params), keys.TEST, 0, games)
        scores = results["match_score"]
        counts = results.get(DISTINCT, np.ones_like(scores)).sum(1).round()
        payoff[:, later, earlier] = scores.mean(1)
        payoff[:, earlier, later] = 1 - scores.mean(1)
        for seed, played, distinct in zip(settings.seed_values, scores, counts, strict=True):
            low, high = score_interval(played[None], distinct)
            row = {"seed": seed, "player": own.name, "opponent": other.name, "games": games}
            rows.append(row | {"match_score": played.mean(), "low": low, "high": high, "distinct_games": distinct})
    elo = np.array([elo_ratings(matrix, games) for matrix in payoff])
    rated = [
        {"seed": seed, "player": player.name, "elo": round(float(rating), 1)}
        for seed, ratings in zip(settings.seed_values, elo, strict=True)
        for player, rating in zip(players, ratings, strict=True)
    ]
    write_text(folder.path / "payoff.csv", as_csv(rows))
    write_text(folder.path / "elo.csv", as_csv(rated))
    from jaxmarl_lab.analysis.tournament import draw_tournament  # matplotlib would hold up every start

    with replacing(folder.path / "ladder.png") as draft:
        names = [baseline.name for baseline in baselines]
        draw_tournament(names, list(snapshots), payoff, elo, f"{title}: {games} games for each pair", draft)


def _spread_out(folder: RunFolder, shapes: PyTree, count: int) -> dict[int, Params]:
    """Up to `count` snapshots by step, evenly spaced back from the last to the first."""
    steps = folder.snapshots.steps()
    found = {}
    for place in np.unique(np.linspace(len(steps) - 1, 0, min(count, len(steps))).round().astype(int)):
        try:
            found[steps[place]] = folder.snapshots.load(steps[place], shapes)
        except pytrees.Damaged as error:
            logger.warning("The snapshot of step %d is damaged (%s), and is left out.", steps[place], error)
    return found
