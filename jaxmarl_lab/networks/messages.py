"""Ways for agents to hear each other. Each maps `states` [..., agents, D] to new ones; absent agents say nothing."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import Graph
from jaxmarl_lab.networks.attention import MASKED, GraphAttention
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.layers import Dense, Linear, over_copies

OPEN_BIAS = 3.0  # added to the gates' logits: they start open, or the agents settle on a policy that hears nothing


def _rows_at(values: Array, index: Array | np.ndarray) -> Array:
    """[..., agents, K, D] of `values` [..., agents, D]. A gather's gradient would add in no fixed order on a GPU."""
    if not hardware.on_gpu():
        return values[..., index, :]
    chosen = jax.nn.one_hot(index, values.shape[-2], dtype=values.dtype)
    return jnp.einsum("nkm,...md->...nkd", chosen, values, precision="highest")


class CommNet(nn.Module):
    """Sukhbaatar, Szlam and Fergus (2016): rounds of one GRU, fed nothing at first and then the others' mean state."""

    exchanges: int

    @nn.compact
    def __call__(self, states: Array, present: Array) -> Array:
        cell = GRU(states.shape[-1])
        present = present[..., None]
        others = jnp.maximum(present.sum(-2, keepdims=True) - 1, 1)
        states = cell(states, jnp.zeros_like(states)[None])[0]
        for _ in range(self.exchanges):
            said = jnp.where(present, states, 0.0)
            states = cell(states, ((said.sum(-2, keepdims=True) - said) / others)[None])[0]
        return states


class G2ANet(nn.Module):
    """Liu et al. (2020): a 0/1 gate on each other agent, then soft attention. Returns the state and what it heard."""

    hard: bool
    limit: float | None = None  # on the size of the attention's logits

    @nn.compact
    def __call__(self, states: Array, present: Array, noise: Array | None) -> Array:
        """`noise` [..., agents, agents - 1] is logistic, which makes the gate a Gumbel sample; zero gives its mode."""
        agents = states.shape[-2]
        width = max(1, states.shape[-1] // 2)
        others = np.array([[other for other in range(agents) if other != agent] for agent in range(agents)])
        states = jnp.where(present[..., None], states, 0.0)
        heard = present[..., others]
        query, keys = (Dense(width, use_bias=False, name=name)(states) for name in ("query", "key"))
        logits = (query[..., None, :] * _rows_at(keys, others)).sum(-1) / math.sqrt(width)
        if self.limit is not None:
            logits = self.limit * jnp.tanh(logits / self.limit)
        weight = jax.nn.softmax(jnp.where(heard, logits, MASKED)) * heard
        if self.hard:
            assert noise is not None
            weight *= self._gate(states, others, noise)
        values = _rows_at(nn.relu(Linear(width, name="value")(states)), others)
        return jnp.concatenate([states, (weight[..., None] * values).sum(-2)], -1)

    def _gate(self, states: Array, others: np.ndarray, noise: Array) -> Array:
        pairs = jnp.stack(
            [jnp.concatenate([states, other], -1) for other in jnp.unstack(_rows_at(states, others), axis=-2)]
        )
        width = states.shape[-1]
        blank = jnp.zeros_like(states)
        read = GRU(width, name="forward")(blank, pairs), GRU(width, name="backward")(blank, pairs[::-1])[::-1]
        logit = jnp.moveaxis(Linear(1, name="gate")(jnp.concatenate(read, -1))[..., 0], 0, -1) + OPEN_BIAS + noise
        soft = nn.sigmoid(logit)
        return (logit > 0) + (soft - jax.lax.stop_gradient(soft))  # 0 or 1, with the gradient of the relaxed gate


class GraphMessages(nn.Module):
    """DGN's attention over the env's graph. Returns the states before and after every layer, side by side."""

    exchanges: int
    heads: int

    @nn.compact
    def __call__(self, states: Array, graph: Graph) -> Array:
        return over_copies(GraphMessages._attend, self, states, graph)

    def _attend(self, states: Array, graph: Graph) -> Array:
        stages = [states]
        for number in range(self.exchanges):
            heard = states if graph.neighbours is None else _rows_at(states, graph.neighbours)
            states = GraphAttention(self.heads, name=f"attention_{number}")(states, heard, graph)[0]
            stages.append(states)
        return jnp.concatenate(stages, -1)
