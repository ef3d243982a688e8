"""A whole network for each agent."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxmarl_lab.networks.agents import AgentNetwork
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.trees import Hidden


class PerAgent(nn.Module):
    """Every variable of `network` gains a first axis over the agents, who exchange nothing."""

    network: AgentNetwork

    @nn.nowrap
    def initial_hidden(self, agents: int) -> Hidden:
        return self.network.initial_hidden(agents)

    def __call__(self, hidden: Hidden, inputs: Inputs) -> Outputs:
        def alone(network: AgentNetwork, hidden: Hidden, own: Inputs) -> Outputs:
            hidden = jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 1), hidden)
            own = jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 2), own)
            outputs = network(hidden, own._replace(first=inputs.first))
            return jax.tree.map(lambda leaf: leaf.squeeze(2), outputs)

        each = nn.vmap(alone, {True: 0}, {"params": True}, in_axes=(1, 2), out_axes=2)
        return each(self.network, hidden, inputs._replace(first=None))
