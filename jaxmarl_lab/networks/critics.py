"""A critic of actions that are its input, for deterministic policies."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.networks.layers import MLP, Linear


class ActionCritic(nn.Module):
    """Each agent's value [critics, ..., agents] if it took `own` while the others took their part of `joint`.

    A central critic reads the mean of an embedding of the others, so its size does not grow with their number.
    """

    widths: tuple[int, ...]
    central: bool
    critics: int

    @nn.compact
    def __call__(self, features: Array, own: Array, joint: Array, present: Array, state: Array | None) -> Array:
        width, values = self.widths[0], []
        for _ in range(self.critics):
            hidden = Linear(width)(features) + Linear(width)(own)
            if self.central:
                told = nn.relu(Linear(width)(jnp.concatenate([features, joint], -1))) * present[..., None]
                others = jnp.maximum(present.sum(-1)[..., None, None] - 1, 1)
                hidden += Linear(width)((told.sum(-2, keepdims=True) - told) / others)
                if state is not None:
                    hidden += Linear(width)(state)[..., None, :]
            values.append(MLP((*self.widths[1:], 1), starts_at_zero=True)(nn.relu(hidden))[..., 0])
        return jnp.stack(values)
