"""Mixers: a team's value from its agents' values `q` [..., agents]. An agent that is not `present` adds nothing."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import keep


def vdn_mix(q: Array, present: Array | None = None) -> Array:
    """The sum (Sunehag et al., 2017)."""
    return keep(q, present).sum(-1)


def qplex_mix(
    q: Array, best: Array, weight: Array, bias: Array, importance: Array, present: Array | None = None
) -> Array:
    """Σ (weight × best + bias) + Σ importance × weight × (q - best), from arrays [..., agents] (Wang et al., 2021).

    `best` is each agent's greatest value. `weight` and `importance` are positive, so the agents' greedy actions are the
    team's. As in the paper, the gradient reaches `q` only through the sum that has no `importance`.
    """
    advantage = jax.lax.stop_gradient(keep(weight * (q - best), present))
    return keep(weight * keep(q, present) + bias + (importance - 1) * advantage, present).sum(-1)


def qmix_mix(q: Array, w1: Array, b1: Array, w2: Array, b2: Array, present: Array | None = None) -> Array:
    """`elu(q |w1| + b1) |w2| + b2`, which never falls when an agent's value rises (Rashid et al., 2018).

    `w1` is [..., agents, E], `b1` and `w2` are [..., E], and `b2` is [...]. With nobody present the value is zero.
    """
    if present is not None:
        q = keep(q, present)
        w1 = keep(w1, present)
        b1, w2, b2 = (keep(weights, present.any(-1)) for weights in (b1, w2, b2))
    # Both sums avoid XLA's reductions over short axes, which on a CPU would cost as much as the agents' network.
    terms = zip(jnp.unstack(q, axis=-1), jnp.unstack(w1, axis=-2), strict=True)
    hidden = jax.nn.elu(sum((value[..., None] * jnp.abs(weights) for value, weights in terms), b1))
    return (hidden * jnp.abs(w2)) @ jnp.ones(hidden.shape[-1]) + b2
