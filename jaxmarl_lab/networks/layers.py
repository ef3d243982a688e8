"""Layers that agents may share or own. With `agents=N`, inputs are [..., N, features] and each row has its weights."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.trees import PyTree

BFLOAT16 = "BF16_BF16_F32"
"""JAX's name for the matmul precision with factors in bfloat16 and sums in float32."""


def _factor(values: Array) -> Array:
    """A CPU ignores that precision, so there the factors are rounded by hand, and with them their gradients."""
    halved = jax.config.values["jax_default_matmul_precision"] == BFLOAT16 and jax.default_backend() == "cpu"
    return jax.lax.reduce_precision(values, exponent_bits=8, mantissa_bits=7) if halved else values


def _dot_general(left: Array, right: Array, axes: Any, precision: Any = None) -> Array:
    return jax.lax.dot_general(_factor(left), _factor(right), axes, precision)


class Dense(nn.Dense):
    kernel_init: Any = nn.initializers.lecun_uniform()
    dot_general: Any = _dot_general


def product(inputs: Array, kernel: Array) -> Array:
    """`inputs @ kernel`, where a kernel [agents, in, out] is one for each agent."""
    inputs = _factor(inputs)
    kernel = _factor(kernel)
    if kernel.ndim == 3:
        return jnp.einsum("...ni,nio->...no", inputs, kernel)
    return (jax.lax.collapse(inputs, 0, -1) @ kernel).reshape(*inputs.shape[:-1], -1)


def weights(module: nn.Module, agents: int, size: int, width: int, prefix: str = "") -> tuple[Array, Array]:
    """A kernel and a bias of `module`. With the prefix "zero_" the kernel starts at zero."""
    own = (agents,) if agents else ()
    at_zero = prefix == "zero_" or not size  # an env that shows an image may have no features
    start: Any = nn.initializers.zeros if at_zero else nn.initializers.lecun_uniform(batch_axis=range(len(own)))
    kernel = module.param(f"{prefix}kernel", start, (*own, size, width))
    return kernel, module.param(f"{prefix}bias", nn.initializers.zeros, (*own, width))


def over_copies(method: Callable[..., PyTree], module: nn.Module, features: Array, *others: PyTree) -> PyTree:
    """A `method` of `module` that is written for `features` [agents, F], over any axes before those."""
    lead = features.shape[:-2]
    if not lead:
        return method(module, features, *others)
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[len(lead) :]), (features, *others))
    mapped = nn.vmap(lambda *arguments: method(*arguments), {"params": None}, {"params": False})
    return jax.tree.map(lambda leaf: leaf.reshape(*lead, *leaf.shape[1:]), mapped(module, *flat))


class Linear(nn.Module):
    width: int
    agents: int = 0
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel, bias = weights(self, self.agents, inputs.shape[-1], self.width, "zero_" * self.starts_at_zero)
        return product(inputs, kernel) + bias


class MLP(nn.Module):
    """Linear layers of these `widths`, with ReLU between them and none at the end."""

    widths: tuple[int, ...]
    agents: int = 0
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for width in self.widths[:-1]:
            inputs = nn.relu(Linear(width, self.agents)(inputs))
        return Linear(self.widths[-1], self.agents, self.starts_at_zero)(inputs)


class ActionValues(nn.Module):
    """A critic of each action, as one value that all share plus what each adds to it.

    Only the action taken is learned from. If each learned the whole value, errors would swamp their differences.
    """

    hidden: int
    actions: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        states = nn.relu(MLP((self.hidden, self.hidden))(inputs))
        own = Linear(self.actions, starts_at_zero=True)(states)
        return Linear(1)(states) + own - own.mean(-1, keepdims=True)
