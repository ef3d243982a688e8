"""Statistics of matches, whose games score 1, a half or 0."""

import numpy as np
import scipy  # which loads a part only when it is used

from jaxmarl_lab.analysis.statistics import crossed_mean_and_stderr

ELO = 400 / np.log(10)  # points for each unit of log-odds


def distinct_shares(layouts: np.ndarray) -> np.ndarray:
    """[seeds, games] 1 over the number of times that each game was played, so their sum counts the distinct games.

    Games whose `layouts` [seeds, games, L] differ by at most 1 throughout are the same, if they are in the same seat.
    """
    shares = np.zeros(layouts.shape[:2])
    for seed, seat in np.ndindex(len(layouts), min(2, layouts.shape[1])):
        games = np.nan_to_num(layouts[seed, seat::2])
        own = shares[seed, seat::2]
        tree = scipy.spatial.KDTree(games)
        for game, layout in enumerate(games):
            if not own[game]:
                alike = [other for other in tree.query_ball_point(layout, 1.0, p=np.inf) if not own[other]]
                own[alike] = 1 / len(alike)
    return shares


def score_interval(scores: np.ndarray, distinct: float | None = None) -> tuple[float, float]:
    """A 95% interval for the mean of `scores` [seeds, games].

    Wilson's over the `distinct` games, or else over all, which errs on the wide side if there are draws; with several
    seeds, widened to hold Student's over the seeds and the games that they share. scipy's `binomtest` takes no half
    wins.
    """
    mean = scores.mean()
    games = distinct or scores.size
    z = scipy.stats.norm.ppf(0.975)
    middle = games * mean + z * z / 2
    half = z * np.sqrt(games * mean * (1 - mean) + z * z / 4)
    low = (middle - half) / (games + z * z)
    high = (middle + half) / (games + z * z)
    if len(scores) > 1:
        half = scipy.stats.t.ppf(0.975, len(scores) - 1) * crossed_mean_and_stderr(scores)[1]
        low = min(low, mean - half)
        high = max(high, mean + half)
    return float(np.clip(low, 0, mean)), float(np.clip(high, mean, 1))


def elo_ratings(payoff: np.ndarray, games: int) -> np.ndarray:
    """The most likely ratings, the first player's being 0, if row scored `payoff` against column in `games` games.

    One drawn game is added to every pair, so that a player who never loses has a finite rating.
    """
    share = (games * payoff + 0.5) / (games + 1)

    def loss_and_gradient(strength: np.ndarray) -> tuple[float, np.ndarray]:
        lead = strength[:, None] - strength
        return -(share * scipy.special.log_expit(lead)).sum(), (scipy.special.expit(lead) - share).sum(1)

    strength = scipy.optimize.minimize(loss_and_gradient, np.zeros(len(payoff)), jac=True, tol=1e-9).x
    return ELO * (strength - strength[0])
