"""The discriminator of adversarial imitation."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.networks.attention import MASKED
from jaxmarl_lab.networks.layers import Linear


class Discriminator(nn.Module):
    """A logit for each agent. With `heads` it attends over the others first; no weight depends on their number."""

    width: int
    heads: int = 0

    @nn.compact
    def __call__(self, inputs: Array, mask: Array) -> Array:
        """From `inputs` [..., agents, F], of which those in `mask` [..., agents] count, to [..., agents]."""
        states = jnp.tanh(Linear(self.width)(jnp.where(mask[..., None], inputs, 0.0)))
        if self.heads:
            query, keys, values = (Linear(self.width)(states).reshape(*mask.shape, self.heads, -1) for _ in range(3))
            logits = jnp.einsum("...ihd,...jhd->...hij", query, keys) / query.shape[-1] ** 0.5
            weights = nn.softmax(jnp.where(mask[..., None, None, :], logits, MASKED))
            states += Linear(self.width)(jnp.einsum("...hij,...jhd->...ihd", weights, values).reshape(states.shape))
        return Linear(1, starts_at_zero=True)(jnp.tanh(Linear(self.width)(states)))[..., 0]
