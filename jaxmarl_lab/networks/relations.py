"""Message passing over a graph whose edges are of a few kinds."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.api import Entities, Graph
from jaxmarl_lab.networks.custom import Torso, TorsoClass
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.networks.layers import MLP, Linear, over_copies

BLOCK_ENTRIES = 2**16
SCORE_SCALE = 4.0  # a softmax over all agents' moves needs scores that lie far apart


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
        assert graph.edges is not None and graph.neighbours is not None
        shares = graph.edges / jnp.maximum(graph.edges.sum(1, keepdims=True), 1.0)
        states = Linear(self.width)(features)
        for _ in range(self.layers):
            own = nn.relu(states)
            heard = neighbour_sums(shares, graph.neighbours, own).reshape(len(own), -1)
            mixed = Linear(self.width)(own) + Linear(self.width)(heard) + Linear(self.width)(own.mean(0))
            states += Linear(self.width)(nn.relu(mixed))
        return MLP((self.width, self.outputs), starts_at_zero=True)(nn.relu(states))


class MoveNetwork(nn.Module):
    """A score for each of an agent's `moves`, by one set of weights, from its features and the agent's messages."""

    moves: Entities
    width: int
    layers: int
    torso: TorsoClass | None = None

    @nn.compact
    def __call__(self, hidden: None, inputs: Inputs) -> Outputs:
        moves = self.moves
        own, listed, _ = jnp.split(inputs.features, [moves.start, moves.stop], -1)
        heard = RelationalNetwork(self.width, self.width, self.layers, self.torso)(None, inputs._replace(features=own))
        kinds = self.param("kinds", nn.initializers.zeros, (moves.count, self.width))
        each = Linear(self.width)(listed.reshape(*own.shape[:-1], moves.count, moves.size)) + kinds
        scores = MLP((self.width, 1), starts_at_zero=True)(nn.relu(each + heard.head[..., None, :]))
        return Outputs(SCORE_SCALE * scores[..., 0])


def neighbour_sums(shares: Array, neighbours: Array, states: Array) -> Array:
    """[agents, kinds, W] the `states` [agents, W] of `neighbours` [agents, K], weighted by `shares` [agents, K, kinds].

    A gather's gradient is a scatter-add, whose order a GPU does not keep. So there it is a product with the adjacency
    matrix, made a block of rows at a time. In a large graph a block is as large as the gathered states would be.
    """
    if not hardware.on_gpu():
        return jnp.einsum("akr,akw->arw", shares, states[neighbours])
    agents, slots, kinds = shares.shape

    def of_one(edges: tuple[Array, Array]) -> Array:
        own_shares, own_neighbours = edges
        meets = own_neighbours[:, None, None] == jnp.arange(agents)
        return jnp.where(meets, own_shares[..., None], 0.0).sum(0) @ states

    rows = max(1, states.shape[-1] // kinds, BLOCK_ENTRIES // (slots * kinds * agents))
    if agents <= rows:
        return jax.vmap(of_one)((shares, neighbours))
    return jax.lax.map(jax.checkpoint(of_one), (shares, neighbours), batch_size=rows)
