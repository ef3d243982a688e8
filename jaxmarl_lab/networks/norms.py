"""Normalising layers."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

Norm = Literal["none", "layer", "batch"]
MOMENTUM = 0.99
LEAST_VARIANCE = 1e-3  # so that a feature which is seldom set is not blown up


class LayerNorm(nn.Module):
    """Mean 0 and deviation 1 over the last axis, and then a gain and a bias."""

    agents: int = 0

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        return _gain_and_bias(self, jax.nn.standardize(inputs), self.agents)


class BatchNorm(nn.Module):
    """Mean 0 and deviation 1 over the rows in `mask`: those of the batch in an update, and else the running ones."""

    affine: bool = True

    @nn.compact
    def __call__(self, inputs: Array, mask: Array) -> Array:
        width = inputs.shape[-1]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, width)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, width)
        mean, variance = running_mean.value, running_variance.value
        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            rows = inputs.reshape(mask.size, width)
            share = mask.reshape(-1) / jnp.maximum(mask.sum(), 1)
            mean = share @ rows
            variance = share @ (rows - mean) ** 2
            rate = (1 - MOMENTUM) * mask.any()
            running_mean.value += rate * (mean - running_mean.value)
            running_variance.value += rate * (variance - running_variance.value)
        standard = (inputs - mean) * jax.lax.rsqrt(variance + LEAST_VARIANCE)
        return _gain_and_bias(self, standard, 0) if self.affine else standard


def _gain_and_bias(module: nn.Module, standard: Array, agents: int) -> Array:
    shape = (agents or 1, standard.shape[-1])
    gain = 1 + module.param("gain", nn.initializers.zeros, shape)
    return standard * gain + module.param("bias", nn.initializers.zeros, shape)
