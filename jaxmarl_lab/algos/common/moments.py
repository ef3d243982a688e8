"""Means and variances for normalising: of one batch, and running over many."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.algos.common.devices import ONE_DEVICE, Devices
from jaxmarl_lab.losses.masks import keep

MEMORY = 100  # batches
FEATURE_LIMIT = 10.0  # deviations


def standardised(values: Array, mask: Array, devices: Devices = ONE_DEVICE) -> Array:
    """`values` with mean 0 and deviation 1 over the entries in `mask`, and zero elsewhere."""
    centred = keep(values - devices.masked_mean(values, mask), mask)
    return centred / jnp.sqrt(devices.masked_mean(centred**2, mask) + 1e-12)


class Moments(NamedTuple):
    """Of all batches alike at first, and then of about the last `MEMORY`."""

    mean: Array
    variance: Array
    batches: Array

    @classmethod
    def start(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    @property
    def deviation(self) -> Array:
        return jnp.sqrt(self.variance + 1e-4)

    @property
    def rms(self) -> Array:
        """The root mean square, which unlike the deviation does not vanish for a constant."""
        return jnp.sqrt(self.variance + self.mean**2 + 1e-12)

    def updated(self, values: Array, mask: Array, devices: Devices = ONE_DEVICE) -> "Moments":
        """`values` is [*mask.shape, *shape]."""
        axes = tuple(range(mask.ndim))
        count = devices.sum(mask.sum())
        mean = devices.sum(keep(values, mask).sum(axes)) / jnp.maximum(count, 1)
        variance = devices.sum((keep(values - mean, mask) ** 2).sum(axes)) / jnp.maximum(count, 1)
        share = (count > 0) / jnp.minimum(self.batches + 1, MEMORY)
        shift = mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(self.mean + share * shift, variance, self.batches + (count > 0))

    def normalise(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def clipped(self, values: Array) -> Array:
        """Normalised, for a network to read."""
        return jnp.clip(self.normalise(values), -FEATURE_LIMIT, FEATURE_LIMIT)

    def restore(self, values: Array) -> Array:
        return values * self.deviation + self.mean
