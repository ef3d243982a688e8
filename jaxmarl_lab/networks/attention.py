"""The graph attention network of DGN (Jiang, Dun, Huang and Lu, 2020), with edge features."""

import math
from collections.abc import Callable
from functools import partial, reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import Graph
from jaxmarl_lab.networks.custom import Torso, TorsoClass
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.networks.layers import Dense, over_copies
from jaxmarl_lab.trees import Params, take

MASKED = -1e9


def attend_dense(query: Array, keys: Array, values: Array, bias: Array) -> tuple[Array, Array]:
    """Scaled dot-product attention of `query` [R, D] over `keys` and `values` [S, D] that all rows share.

    `bias` [R, S, heads] is added to the logits. Returns the mixed values [R, D] and the logits [R, S, heads].
    """
    query, keys, values = (array.reshape(len(array), bias.shape[-1], -1) for array in (query, keys, values))
    logits = jnp.einsum("rhd,shd->hrs", query, keys) / math.sqrt(query.shape[-1]) + jnp.moveaxis(bias, -1, 0)
    mixed = jnp.einsum("hrs,shd->rhd", jax.nn.softmax(logits), values)
    return mixed.reshape(len(query), -1), jnp.moveaxis(logits, 0, -1)


def attend_sparse(query: Array, keys: Array, values: Array, bias: Array) -> tuple[Array, Array]:
    """`attend_dense` where each row has a few `keys` and `values` [R, S, D] of its own.

    XLA's reductions over axes as short as a head or S are very slow on a CPU. So there heads are summed and spread by
    matrix products, and slots are added one by one. A GPU fuses the reductions, and would store those products.
    """
    width = query.shape[-1]
    heads = bias.shape[-1]
    if hardware.on_gpu():
        query, keys, values = (array.reshape(*array.shape[:-1], heads, -1) for array in (query, keys, values))
        logits = (query[:, None] * keys).sum(-1) / math.sqrt(width // heads) + bias
        return (jax.nn.softmax(logits, 1)[..., None] * values).sum(1).reshape(-1, width), logits
    members = np.repeat(np.eye(heads, dtype=query.dtype), width // heads, 1)  # [heads, D]
    logits = (query[:, None] * keys) @ (members.T / math.sqrt(width // heads)) + bias
    peak = _fold(jnp.maximum, jax.lax.stop_gradient(logits))
    odds = jnp.exp(logits - peak[:, None]) @ members
    return _fold(jnp.add, odds * values) / _fold(jnp.add, odds), logits


def _fold(operation: Callable[[Array, Array], Array], slots: Array) -> Array:
    return reduce(operation, jnp.unstack(slots, axis=1))


class GraphAttention(nn.Module):
    """One round of masked multi-head attention over an agent and its neighbours, with a skip connection."""

    heads: int

    @nn.compact
    def __call__(self, own: Array, heard: Array, graph: Graph) -> tuple[Array, Array]:
        """Update `own` [R, D] from `heard`: [R, K, D], or in a dense graph all agents [K, D], with `own` first.

        Also returns the logits [R, slots, heads]. An agent's slot for itself is the first in a sparse graph, before its
        K neighbours, and on the diagonal in a dense one.
        """
        width = own.shape[-1]
        mask = graph.mask
        weight = graph.weight
        if graph.edges is not None:
            link = jnp.where(mask[..., None], jnp.concatenate([graph.edges, weight[..., None]], -1), 0.0)
            heard = nn.relu(heard + Dense(width, name="edge")(link))
        if graph.neighbours is None:
            mask |= jnp.eye(len(mask), mask.shape[1], dtype=bool)
        else:
            heard = jnp.concatenate([own[:, None], heard], 1)
            mask = jnp.pad(mask, ((0, 0), (1, 0)), constant_values=True)
            weight = jnp.pad(weight, ((0, 0), (1, 0)))

        gain = 1 + self.param("weight_gain", nn.initializers.zeros, (self.heads,))
        bias = jnp.where(mask[..., None], gain * weight[..., None], MASKED)
        query = Dense(width, name="query")(own)
        keys = Dense(width, use_bias=False, name="key")(heard)
        values = nn.relu(Dense(width, name="value")(heard))
        mixed, logits = (attend_dense if heard.ndim == 2 else attend_sparse)(query, keys, values, bias)
        return own + nn.relu(Dense(width, name="out")(mixed)), logits


def attention_weights(network: nn.Module, params: Params, inputs: Inputs) -> Array:
    """[layers, heads, agents, agents] in `GraphAgents`: the share of the row's attention that goes to the column."""
    features = inputs.features
    graph = inputs.graph
    assert graph is not None
    _, found = network.apply(
        params, None, inputs, capture_intermediates=lambda module, _: isinstance(module, GraphAttention)
    )
    layers = found["intermediates"]
    weights = jax.nn.softmax(jnp.stack([layers[name]["__call__"][0][1] for name in sorted(layers)]), 2)
    if graph.neighbours is not None:
        heard = jnp.concatenate([jnp.arange(len(features))[:, None], graph.neighbours], 1)
        weights = jnp.einsum("lish,isj->lijh", weights, jax.nn.one_hot(heard, len(features)))
    return jnp.moveaxis(weights, -1, 1)


class GraphNetwork(nn.Module):
    """An encoder, `layers` of attention, and a head that reads them all. No weight depends on the agent count."""

    outputs: int
    hidden: int
    heads: int
    layers: int
    torso: TorsoClass | None = None  # a user's module, which the encoder then reads

    @nn.compact
    def __call__(
        self, features: Array, graph: Graph, focused: bool = False, present: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Outputs [agents, outputs] and the last layer's attention logits, from `features` [..., agents, F].

        If `focused`, the arguments come from `graphs.focus`: each layer then computes only the rows that row 0 depends
        on, and only row 0 is returned.
        """
        if self.torso:
            features = Torso(self.torso, name="torso")(features, present)
        return over_copies(partial(GraphNetwork._attend, focused=focused), self, features, graph)

    def _attend(self, features: Array, graph: Graph, focused: bool) -> tuple[Array, Array | None]:
        state = nn.relu(Dense(self.hidden, name="encoder")(features))
        stages = [state]
        logits = None
        for layer in range(self.layers):
            slots = graph.mask.shape[-1]
            if graph.neighbours is None:
                rows = 1 if focused and layer == self.layers - 1 else len(state)
                heard = state
            elif focused:
                heard = state[1:].reshape(-1, slots, self.hidden)
                rows = len(heard)
            else:
                rows = len(state)
                heard = state[graph.neighbours]
            attend = GraphAttention(self.heads, name=f"attention_{layer}")
            state, logits = attend(state[:rows], heard, take(graph, slice(rows)))
            stages.append(state)
        joined = jnp.concatenate([stage[:1] if focused else stage for stage in stages], -1)
        return Dense(self.outputs, name="head")(nn.relu(Dense(self.hidden, name="joiner")(joined))), logits


class GraphAgents(GraphNetwork):
    """A `GraphNetwork` as an actor calls it."""

    focused: bool = False

    def __call__(self, hidden: None, inputs: Inputs) -> Outputs:  # type: ignore[override]
        head, logits = super().__call__(inputs.features, inputs.graph, self.focused, inputs.present)  # type: ignore[arg-type]
        return Outputs(head, attention=logits)
