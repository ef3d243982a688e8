"""Message passing over a graph whose edges are of a few kinds."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from envs_native.api import Graph
from jaxmarl_lab.networks.custom import Torso, TorsoClass
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.networks.layers import MLP, Linear, over_copies


class RelationalNetwork(nn.Module):
    """In each layer an agent reads itself, the mean of its neighbours of each kind, and the mean of all agents.

    The graph is sparse, and its edge features say how much an edge is of each kind. No weight depends on its size.
    """

    outputs: int
    width: int
    layers: int
    torso: TorsoClass | None = None  # a user's module, which reads each agent's features first

    @nn.compact
    def __call__(self, hidden: None, inputs: Inputs) -> Outputs:
        """The head starts at zero."""
        features = Torso(self.torso, name="torso")(inputs.features, inputs.present) if self.torso else inputs.features
        return Outputs(over_copies(RelationalNetwork._pass_messages, self, features, inputs.graph))

    def _pass_messages(self, features: Array, graph: Graph) -> Array:
        assert graph.edges is not None
        shares = graph.edges / jnp.maximum(graph.edges.sum(1, keepdims=True), 1.0)
        states = Linear(self.width)(features)
        for _ in range(self.layers):
            own = nn.relu(states)
            heard = jnp.einsum("akr,akw->arw", shares, own[graph.neighbours]).reshape(len(own), -1)
            mixed = Linear(self.width)(own) + Linear(self.width)(heard) + Linear(self.width)(own.mean(0))
            states += Linear(self.width)(nn.relu(mixed))
        return MLP((self.width, self.outputs), starts_at_zero=True)(nn.relu(states))
