"""Means with their spread."""

import numpy as np


def mean_and_stderr(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the last axis. NaN marks an undefined value and is left out; with too few values the result is NaN."""
    defined = ~np.isnan(values)
    count = defined.sum(-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = values.sum(-1, where=defined) / count
        variance = ((values - np.expand_dims(mean, -1)) ** 2).sum(-1, where=defined) / (count - 1)
        return mean, np.sqrt(variance / count)
