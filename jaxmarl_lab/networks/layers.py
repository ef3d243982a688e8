"""Layers that agents may share or own. With `agents=N`, inputs are [..., N, features] and each row has its weights."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.trees import select


def product(inputs: Array, kernel: Array) -> Array:
    """`inputs @ kernel`, where a kernel [agents, in, out] is one for each agent."""
    if kernel.ndim == 3:
        return jnp.einsum("...ni,nio->...no", inputs, kernel)
    return (inputs.reshape(-1, inputs.shape[-1]) @ kernel).reshape(*inputs.shape[:-1], -1)


def _weights(module: nn.Module, agents: int, size: int, width: int, zero: bool = False) -> tuple[Array, Array]:
    own = (agents,) if agents else ()
    start: Any = nn.initializers.zeros if zero else nn.initializers.lecun_uniform(batch_axis=range(len(own)))
    kernel = module.param("zero_kernel" if zero else "kernel", start, (*own, size, width))
    return kernel, module.param("bias", nn.initializers.zeros, (*own, width))


class Linear(nn.Module):
    width: int
    agents: int = 0
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel, bias = _weights(self, self.agents, inputs.shape[-1], self.width, self.starts_at_zero)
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


class GRU(nn.Module):
    """A gated recurrent unit over the first axis. The inputs' share of the gates is one product, outside the loop."""

    width: int
    agents: int = 0

    @nn.compact
    def __call__(self, hidden: Array, inputs: Array, first: Array | None = None) -> Array:
        """The state after each of `inputs` [T, ..., F]. It starts as `hidden`, and anew where `first` is set."""
        driven = Linear(3 * self.width, self.agents, name="input")(inputs)
        kernel, bias = _weights(self, self.agents, self.width, 3 * self.width)

        def step(hidden: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
            if now[1] is not None:
                hidden = select(now[1], jnp.zeros_like(hidden), hidden)
            outer, inner = jnp.split(now[0], 3, -1), jnp.split(product(hidden, kernel) + bias, 3, -1)
            reset, keep = nn.sigmoid(outer[0] + inner[0]), nn.sigmoid(outer[1] + inner[1])
            hidden = (1 - keep) * jnp.tanh(outer[2] + reset * inner[2]) + keep * hidden
            return hidden, hidden

        if len(inputs) == 1:
            return step(hidden, (driven[0], None if first is None else first[0]))[0][None]
        return jax.lax.scan(step, hidden, (driven, first))[1]
