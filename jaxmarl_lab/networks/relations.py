"""Message passing over a graph whose edges are of a few kinds."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from envs_native.api import Graph
from jaxmarl_lab.networks.custom import Torso
from jaxmarl_lab.networks.layers import MLP, Linear


class RelationalNetwork(nn.Module):
    """In each layer an agent reads itself, the mean of its neighbours of each kind, and the mean of all agents.

    The graph is sparse, and its edge features say how much an edge is of each kind. No weight depends on its size.
    """

    outputs: int
    width: int
    layers: int
    torso: Any = None  # a user's module, which reads each agent's features first

    @nn.compact
    def __call__(self, features: Array, graph: Graph) -> Array:
        """From [agents, F] to [agents, outputs], which start at zero."""
        assert graph.edges is not None
        shares = graph.edges / jnp.maximum(graph.edges.sum(1, keepdims=True), 1.0)
        if self.torso:
            features = Torso(self.torso, name="torso")(features)
        states = Linear(self.width)(features)
        for _ in range(self.layers):
            own = nn.relu(states)
            heard = jnp.einsum("akr,akw->arw", shares, own[graph.neighbours]).reshape(len(own), -1)
            mixed = Linear(self.width)(own) + Linear(self.width)(heard) + Linear(self.width)(own.mean(0))
            states += Linear(self.width)(nn.relu(mixed))
        return MLP((self.width, self.outputs), starts_at_zero=True)(nn.relu(states))
