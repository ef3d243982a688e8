"""Mixers: a team's value from its agents' values `q` [..., agents]. An agent that is not `present` adds nothing."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import keep


def vdn_mix(q: Array, present: Array | None = None) -> Array:
    """The sum (Sunehag et al., 2017)."""
    return keep(q, present).sum(-1)


def qmix_mix(q: Array, w1: Array, b1: Array, w2: Array, b2: Array, present: Array | None = None) -> Array:
    """elu(q |w1| + b1) |w2| + b2, which never falls when an agent's value rises (Rashid et al., 2018).

    `w1` is [..., agents, E], `b1` and `w2` are [..., E], and `b2` is [...]. With nobody present the value is zero.
    """
    if present is not None:
        q, w1 = keep(q, present), keep(w1, present)
        b1, w2, b2 = (keep(weights, present.any(-1)) for weights in (b1, w2, b2))
    hidden = jax.nn.elu((q[..., None] * jnp.abs(w1)).sum(-2) + b1)
    return (hidden * jnp.abs(w2)).sum(-1) + b2
