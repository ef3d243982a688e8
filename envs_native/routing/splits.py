"""The split of a series of matrices into training, validation and test parts."""

from typing import NamedTuple

from envs_native.routing.config import NetworkConfig


class SeriesSplit(NamedTuple):
    """Each part holds the number of the first matrix of each of its episodes."""

    training: range
    validation: range
    scored: range

    @property
    def scores_training_data(self) -> bool:
        return self.scored.start < self.validation.stop


def split_series(count: int, config: NetworkConfig) -> SeriesSplit:
    """In time order: training, validation, test. No episode straddles two parts. A short series is not split."""
    length = config.episode_matrices
    tested = int(count * config.test_share)
    validated = int(count * config.validation_share)
    test_start = (count - tested) // length * length if tested else count
    training_stop = (test_start - validated) // length * length if validated else test_start
    whole = range(0, count, length)
    if training_stop <= 0 or (config.test_share and not tested) or (config.validation_share and not validated):
        return SeriesSplit(whole, whole, whole)
    training = range(0, training_stop, length)
    validation = range(training_stop, test_start, length) or training
    test = range(test_start, count, length) or whole
    return SeriesSplit(training, validation, test if config.score_on == "test" else whole)
