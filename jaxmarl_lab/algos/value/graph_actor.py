"""An actor over a neighbour graph, which can run its network on just the part of the graph that one agent needs."""

import math
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from jaxmarl_lab.algos.common.actor import Actor, PolicyOutput
from jaxmarl_lab.algos.common.distributions import EpsilonGreedy
from jaxmarl_lab.algos.common.inputs import PolicyCarry, View
from jaxmarl_lab.networks import graphs
from jaxmarl_lab.networks.attention import GraphAgents
from jaxmarl_lab.networks.interface import Outputs
from jaxmarl_lab.networks.statistics import Mode
from jaxmarl_lab.sparse import map_where
from jaxmarl_lab.trees import Hidden, Params, take


@dataclass(frozen=True)
class GraphActor(Actor):
    """It is ε-greedy. On a CPU, in a batch of sparse graphs, only the agents that act greedily run the network."""

    network: GraphAgents

    def focus(self, view: View, agent: Array) -> View:
        """One agent's receptive field in one view. Its action mask is its own, [1, actions]."""
        if view.graph is None:
            return take(view, agent[None])
        field, graph = graphs.focus(view._replace(available=None, graph=None), view.graph, agent, self.network.layers)
        return field._replace(available=take(view.available, agent[None]), graph=graph)

    def forward_focused(self, params: Params, view: View, mode: Mode = "train") -> Outputs:
        """The outputs [..., 1, ...] of the agents in focus."""
        return replace(self, network=self.network.clone(focused=True)).forward(params, None, view, mode)

    def choose(
        self, params: Params, epsilon: Array | None, keys: Array | None, carry: PolicyCarry, view: View
    ) -> tuple[Hidden, PolicyOutput]:
        copies, agents = view.acting.shape
        if hardware.on_gpu() or copies == 1 or (view.graph is not None and view.graph.neighbours is None):
            _, output = super().choose(params, epsilon, keys, carry, view)
            return None, output._replace(log_prob=None)
        blind = EpsilonGreedy.of(jnp.zeros((copies, agents, self.network.outputs)), view.available, epsilon)
        wanted = view.acting
        action = blind.mode()
        if keys is not None:
            explores, action = jax.vmap(EpsilonGreedy.explore)(blind, keys)
            wanted &= ~explores

        def greedy(row: Array) -> Array:
            own = self.focus(take(view, row // agents), row % agents)
            return self.policy(params, self.forward_focused(params, own, mode="act").head, own, None).mode()[0]

        block = min(wanted.size, max(32, math.ceil(wanted.size / 24)))
        action = map_where(greedy, wanted.reshape(-1), action.reshape(-1), block).reshape(copies, agents)
        return None, PolicyOutput(action, None, None, None)
