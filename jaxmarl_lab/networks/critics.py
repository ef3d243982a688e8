"""A critic of actions that are its input, for deterministic policies."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.networks.layers import MLP, Linear


class Others(NamedTuple):
    """What a central critic sees besides its own agent."""

    features: Array  # [..., agents, F]
    actions: Array  # [..., agents, size]
    mask: Array  # [..., agents] present, and not the agent itself
    state: Array | None  # [..., S]


class ActionCritic(nn.Module):
    """One agent's value of its action, [critics, ...].

    It reads the `others` as the mean of an embedding, so its size does not grow with their number.
    """

    widths: tuple[int, ...]
    critics: int

    @nn.compact
    def __call__(self, features: Array, action: Array, others: Others | None) -> Array:
        width = self.widths[0]
        values = []
        for _ in range(self.critics):
            hidden = Linear(width)(features) + Linear(width)(action)
            if others is not None:
                told = nn.relu(Linear(width)(jnp.concatenate([others.features, others.actions], -1)))
                shares = others.mask / jnp.maximum(others.mask.sum(-1, keepdims=True), 1)
                hidden += Linear(width)((shares[..., None] * told).sum(-2))
                if others.state is not None:
                    hidden += Linear(width)(others.state)
            values.append(MLP((*self.widths[1:], 1), starts_at_zero=True)(nn.relu(hidden))[..., 0])
        return jnp.stack(values)
