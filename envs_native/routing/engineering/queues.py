"""Delay and loss under ECMP. As in the original's twin, each arc is a finite queue at which the traffic thins."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.routing import twin
from envs_native.routing.costs import Outcome
from envs_native.routing.engineering import ecmp
from envs_native.routing.engineering.network import Network


def predict(network: Network, share: Array, traffic: Array) -> Outcome:
    """A pair's delay is the mean over its packets that arrive, with their propagation."""

    def arriving(_: Array, load: Array) -> Array:
        passed = share * twin.queue(load)[0][:, None]
        return ecmp.loads(network, share, ecmp.throughput(network, passed, traffic))

    kept, turns = twin.queue(jax.lax.fori_loop(0, twin.ROUNDS, arriving, jnp.zeros_like(network.capacity)))
    passed = share * kept[:, None]
    itself = np.eye(len(traffic), dtype=bool)
    survival = itself + ecmp.along_paths(network, passed, jnp.asarray(itself, float)[network.head])
    takes = turns / network.capacity + network.propagation
    spent = ecmp.along_paths(network, passed, takes[:, None] * survival[network.head])
    delay = jnp.where(survival > 0, spent / jnp.maximum(survival, 1e-30), jnp.inf)
    dropped = (traffic * jnp.where(survival < 1 - 1e-5, 1 - survival, 0.0)).sum()  # below that it is rounding
    return Outcome(jnp.where(itself, -1.0, delay), dropped, (survival <= 0) * 1.0)
