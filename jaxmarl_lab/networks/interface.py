"""What an actor asks of a flax network: `network(hidden, inputs)` gives `Outputs`.

A recurrent network also has `initial_hidden(agents)`, marked `@nn.nowrap`. One that sets `autoregressive = True` is
shown `inputs.action`, and must let each agent read only the actions of the agents before it.
"""

from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array

from envs_native.api import Graph
from jaxmarl_lab.trees import Hidden

Network: TypeAlias = Any
"""A flax module. Flax types `apply` as a union, which its callers would have to narrow."""


class Inputs(NamedTuple):
    """Every leaf is [time, copies, ...]; from a replay of decisions, [decisions, ...]."""

    features: Array  # [agents, F]
    present: Array  # [agents]
    waiting: Array  # [agents] present, and not acting in this step
    first: Array | None  # [] an episode begins here
    graph: Graph | None = None
    noise: Array | None = None  # [agents, agents - 1] for g2anet's gates
    latent: Array | None = None  # [] for a head with `latents`
    image: Array | None = None  # [agents, height, width, channels]
    action: Array | None = None  # [agents, width] this step's: one-hot, or from -1 to 1


class Outputs(NamedTuple):
    """Every leaf is [time, copies, agents, ...]."""

    head: Array
    states: Array | None = None  # what the head read
    hidden: Hidden = None  # the recurrent state after each step
    attention: Array | None = None  # [slots, heads] the logits of the last layer of graph attention


def beside(shared: Array, own: Array) -> Array:
    """Join what all agents share [..., S] to each agent's `own` [..., agents, F]."""
    return jnp.concatenate([jnp.broadcast_to(shared[..., None, :], (*own.shape[:-1], shared.shape[-1])), own], -1)


def with_index(own: Array) -> Array:
    """Append to each row of `own` [..., agents, F] which agent it is, one-hot."""
    agents = own.shape[-2]
    return jnp.concatenate([own, jnp.broadcast_to(jnp.eye(agents), (*own.shape[:-1], agents))], -1)
