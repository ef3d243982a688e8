"""The encoder and decoder of the Multi-Agent Transformer (Wen et al., 2022). The agents are the sequence."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_lab.losses.masks import keep
from jaxmarl_lab.networks.layers import MLP, Linear
from jaxmarl_lab.networks.norms import LayerNorm


class Attention(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, asking: Array, telling: Array, mask: Array) -> Array:
        """Both are [..., agents, D]. `mask` [..., agents, agents] says to whom each row may attend."""
        width = asking.shape[-1]

        def by_head(rows: Array) -> Array:
            return rows.reshape(*rows.shape[:-1], self.heads, -1)

        query = by_head(Linear(width, name="query")(asking))
        key = by_head(Linear(width, name="key")(telling))
        value = by_head(Linear(width, name="value")(telling))
        logits = jnp.einsum("...qhd,...khd->...hqk", query, key) / np.sqrt(width // self.heads)
        weights = jax.nn.softmax(jnp.where(mask[..., None, :, :], logits, -1e9))
        told = jnp.einsum("...hqk,...khd->...qhd", weights, value)
        return Linear(width, starts_at_zero=True, name="output")(told.reshape(asking.shape))


class Transformer(nn.Module):
    blocks: int
    heads: int

    @nn.compact
    def __call__(self, states: Array, present: Array, action: Array) -> tuple[Array, Array]:
        """The encoder's output, which reads no action, and the decoder's, in which an agent reads those before its own.

        `states` is [..., agents, D], `present` [..., agents], and `action` [..., agents, width], encoded.
        """
        agents, width = states.shape[-2:]
        itself = np.eye(agents, dtype=bool)
        others = present[..., None, :] | itself
        for _ in range(self.blocks):
            states = LayerNorm()(states + Attention(self.heads)(states, states, others))
            states = LayerNorm()(states + MLP((width, width), starts_at_zero=True)(states))

        # Row i holds the action of agent i - 1, and the first row a mark of its own.
        shifted = jnp.concatenate([jnp.zeros_like(action[..., :1, :]), action[..., :-1, :]], -2)
        mark = jnp.broadcast_to(itself[:, :1], (*action.shape[:-1], 1))
        told = LayerNorm()(nn.relu(Linear(width, name="actions")(jnp.concatenate([mark, shifted], -1))))
        asking = keep(states, present)  # an absent agent's row still passes on the action before it
        earlier = jnp.tri(agents, dtype=bool)
        for _ in range(self.blocks):
            told = LayerNorm()(told + Attention(self.heads)(told, told, earlier))
            told = LayerNorm()(asking + Attention(self.heads)(asking, told, earlier))
            told = LayerNorm()(told + MLP((width, width), starts_at_zero=True)(told))
        return states, told
