"""Reading lists of like things, such as allies and enemies, with weights that do not depend on their order.

The encoder is a deep set (Zaheer et al., 2017). An action that is aimed at an entity is scored from that entity's own
embedding, as in Hao et al. (2023), so what is learned about one target holds for all.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Entities
from jaxmarl_lab.networks.layers import Linear
from jaxmarl_lab.networks.norms import BatchNorm


class EntityEncoder(nn.Module):
    groups: tuple[Entities, ...]
    width: int
    agents: int = 0
    batch_norm: bool = False  # of each entity's numbers

    @nn.compact
    def __call__(self, features: Array) -> tuple[Array, list[Array]]:
        """From `features` [..., F]: the others beside each group's pooled embeddings, and those [count, ..., width]."""
        rest = outside(features, self.groups)
        embeddings = []
        pooled = []
        for group in self.groups:
            rows = features[..., group.start : group.stop].reshape(*features.shape[:-1], group.count, group.size)
            rows = jnp.moveaxis(rows, -2, 0)  # where a CPU sums over it fastest
            seen = rows[..., :1] != 0
            if self.batch_norm:
                rows = BatchNorm(affine=False)(rows, seen)
            embedded = Linear(self.width, self.agents)(rows) + Linear(self.width, self.agents)(rest)
            embeddings.append(jnp.where(seen, nn.relu(embedded), 0.0))
            pooled.append(embeddings[-1].sum(0) / np.sqrt(group.count))
        return jnp.concatenate([rest, *pooled], -1), embeddings


class Pointers(nn.Module):
    """A head over `actions`. One that is aimed at an entity gets that entity's embedding times a query."""

    groups: tuple[Entities, ...]
    actions: int
    agents: int = 0
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, states: Array, embeddings: Sequence[Array]) -> Array:
        head = Linear(self.actions, self.agents, self.starts_at_zero)(states)
        for group, embedded in zip(self.groups, embeddings, strict=True):
            if group.first_action is None:
                continue
            width = embedded.shape[-1]
            query = Linear(width, self.agents, starts_at_zero=True)(states) / np.sqrt(width)
            scores = jnp.moveaxis((embedded * query).sum(-1), 0, -1)
            first, last = group.first_action, group.first_action + group.count
            aiming = head[..., first : first + 1]  # what all of these actions share
            head = jnp.concatenate([head[..., :first], aiming + scores, head[..., last:]], -1)
        return head


def outside(features: Array, groups: Sequence[Entities]) -> Array:
    """The features that belong to no group."""
    starts = [0, *(group.stop for group in groups)]
    stops = [*(group.start for group in groups), features.shape[-1]]
    return jnp.concatenate([features[..., start:stop] for start, stop in zip(starts, stops, strict=True)], -1)
