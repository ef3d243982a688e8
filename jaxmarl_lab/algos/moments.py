"""Means and variances for normalising: of one batch, and running over many."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import keep, masked_mean

MEMORY = 100  # batches


def standardised(values: Array, mask: Array) -> Array:
    """`values` with mean 0 and deviation 1 over the entries in `mask`, and zero elsewhere."""
    centred = keep(values - masked_mean(values, mask), mask)
    return centred / jnp.sqrt(masked_mean(centred**2, mask) + 1e-12)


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

    def updated(self, values: Array, mask: Array) -> "Moments":
        """`values` is [*mask.shape, *shape]."""
        axes, count = tuple(range(mask.ndim)), jnp.maximum(mask.sum(), 1)
        mean = keep(values, mask).sum(axes) / count
        variance = (keep(values - mean, mask) ** 2).sum(axes) / count
        share, shift = mask.any() / jnp.minimum(self.batches + 1, MEMORY), mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        return Moments(self.mean + share * shift, variance, self.batches + mask.any())

    def normalise(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def restore(self, values: Array) -> Array:
        return values * self.deviation + self.mean
