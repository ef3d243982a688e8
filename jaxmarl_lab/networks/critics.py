"""Critics: a head that sees the global state, and a network with actions for its input."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from envs_native.api import Entities
from jaxmarl_lab.networks.entities import EntityEncoder
from jaxmarl_lab.networks.layers import MLP, Linear
from jaxmarl_lab.networks.norms import LayerNorm


class CentralHead(nn.Module):
    """Each agent's value [..., agents, 1], from the global `state` [..., S] and its network's `states`.

    The state is read once for all agents, so this costs a fraction of a second network.
    """

    width: int
    entities: tuple[Entities, ...] = ()
    entity_width: int = 0
    agents: int = 0

    @nn.compact
    def __call__(self, states: Array, state: Array) -> Array:
        if self.entities:
            state = EntityEncoder(self.entities, self.entity_width)(state)[0]
        shared = MLP((self.width, self.width))(state)
        hidden = nn.relu(Linear(self.width, self.agents)(states) + shared[..., None, :])
        return Linear(1, self.agents, starts_at_zero=True)(hidden)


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
    gated: bool = False
    """An embedding of the features scales one of the action (FiLM: Perez et al., 2018), and layers are normalised."""

    @nn.compact
    def __call__(self, features: Array, action: Array, others: Others | None) -> Array:
        width = self.widths[0]
        values = []
        for _ in range(self.critics):
            if self.gated:
                seen = nn.relu(Linear(width // 2 or 1)(features))
                shift, gate = jnp.split(Linear(2 * width)(seen), 2, -1)
                hidden = shift + (1 + gate) * MLP((width, width))(action)
            else:
                hidden = Linear(width)(features) + Linear(width)(action)
            if others is not None:
                told = nn.relu(Linear(width)(jnp.concatenate([others.features, others.actions], -1)))
                shares = others.mask / jnp.maximum(others.mask.sum(-1, keepdims=True), 1)
                hidden += Linear(width)((shares[..., None] * told).sum(-2))
                if others.state is not None:
                    hidden += Linear(width)(others.state)
            values.append(self._value(hidden)[..., 0])
        return jnp.stack(values)

    @nn.nowrap
    def _value(self, hidden: Array) -> Array:
        if not self.gated:
            return MLP((*self.widths[1:], 1), starts_at_zero=True)(nn.relu(hidden))
        for width in self.widths[1:]:
            hidden = Linear(width)(nn.relu(LayerNorm()(hidden)))
        return Linear(1, starts_at_zero=True)(nn.relu(LayerNorm()(hidden)))
