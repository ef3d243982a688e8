"""Means and other summaries, with their spread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # which loads a part only when it is used


def mean_and_stderr(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis. NaN marks an undefined value and is left out; with too few values the result is NaN."""
    defined = ~np.isnan(values)
    count = defined.sum(-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = values.sum(-1, where=defined) / count
        variance = ((values - np.expand_dims(mean, -1)) ** 2).sum(-1, where=defined) / (count - 1)
        return mean, np.sqrt(variance / count)


def shared_noise(values: np.ndarray) -> float:
    """The standard error that all seeds' means share, because `values` [seeds, episodes] are of the same episodes.

    Its square is the mean covariance of two seeds over episodes, divided by the number of those.
    """
    seeds = len(values)
    defined = ~np.isnan(values)
    episodes = defined.any(0).sum()
    if seeds < 2 or episodes < 2:
        return 0.0
    centred = np.where(defined, values - mean_and_stderr(values)[0][:, None], 0.0)
    products = (centred.sum(0) ** 2 - (centred**2).sum(0)).sum()
    covariance = products / (seeds * (seeds - 1) * (episodes - 1))
    return float(np.sqrt(max(covariance, 0.0) / episodes))


def crossed_mean_and_stderr(values: np.ndarray) -> tuple[float, float]:
    """Of `values` [seeds, episodes], with the error that both other seeds and other episodes would bring."""
    samples = values[0] if len(values) == 1 else mean_and_stderr(values)[0]
    mean, stderr = mean_and_stderr(samples)
    return float(mean), float(np.hypot(stderr, shared_noise(values)))


class Estimate(NamedTuple):
    """With its 95% interval, which is NaN where a sample has one value."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def interquartile_mean(strata: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half of all values, along the last axis. Strata weigh the same, whatever their size."""
    values = np.concatenate(strata, -1)
    shares = np.concatenate([np.full(stratum.shape[-1], 1 / stratum.shape[-1] / len(strata)) for stratum in strata])
    order = values.argsort(-1)
    ends = shares[order].cumsum(-1)
    weights = np.clip(ends, 0.25, 0.75) - np.clip(ends - shares[order], 0.25, 0.75)
    return 2 * (np.take_along_axis(values, order, -1) * weights).sum(-1)


def performance_profile(strata: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """The performance profile [..., levels]: the mean over strata of the share of values that reach each level."""
    return np.mean([(stratum[..., None] >= levels).mean(-2) for stratum in strata], 0)


def probability_of_improvement(strata: Sequence[np.ndarray]) -> np.ndarray:
    """That a value of x exceeds one of y, a tie counting a half, averaged over the strata x, y, x, y, ..."""
    probabilities = []
    for x, y in zip(strata[::2], strata[1::2], strict=True):
        count = x.shape[-1]
        ranks = scipy.stats.rankdata(np.concatenate([x, y], -1), axis=-1)  # `mannwhitneyu` takes five times as long
        probabilities.append((ranks[..., :count].mean(-1) - (count + 1) / 2) / y.shape[-1])
    return np.mean(probabilities, 0)


def bootstrap(
    statistic: Callable[[Sequence[np.ndarray]], np.ndarray], strata: Sequence[np.ndarray], shared: Sequence[float] = ()
) -> Estimate:
    """The stratified bootstrap's percentile interval (Agarwal et al., 2021), seeded.

    `shared` is each stratum's `shared_noise`, by which all its values are shifted together in each resample.
    """
    value = statistic(strata)
    if min(map(len, strata)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    shifts = np.random.default_rng(1)

    def of_resamples(*resampled: np.ndarray, axis: int) -> np.ndarray:
        shifted = list(resampled)
        for at, noise in enumerate(shared):
            shifted[at] = shifted[at] + shifts.normal(0, noise, (len(shifted[at]), 1))
        return statistic(shifted).T  # scipy wants the resamples last

    found = scipy.stats.bootstrap(
        strata, of_resamples, n_resamples=2000, batch=100, method="percentile", random_state=np.random.default_rng(0)
    )
    return Estimate(value, *found.confidence_interval)
