"""What weights are chosen for: the cost of a routing, and a smooth stand-in for it that guides a search."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.routing import costs, twin
from envs_native.routing.costs import Outcome
from envs_native.routing.engineering.network import Network

# Fortz and Thorup (2000): the utilisations from which a unit of load costs more, and how much.
KINKS = np.array([0, 1 / 3, 2 / 3, 9 / 10, 1, 11 / 10])
SLOPES = np.array([1, 3, 10, 70, 500, 5000])


class Costs(NamedTuple):
    exact: Array
    smooth: Array


class Objective(NamedTuple):
    name: str
    norm: Array | float = 8.0
    """A search lowers this norm of the utilisations, which unlike their maximum sees the second busiest link."""


def costs_of(
    objective: Objective, network: Network, traffic: Array, load: Array, outcome: Callable[[], Outcome]
) -> Costs:
    """The `outcome` takes long, and only the costs of delay and loss ask for it."""
    if objective.name == "MLU":
        return Costs(load.max(), _norm(network, load, objective.norm))
    if objective.name == "FT":
        cost = fortz_thorup(network, load) / traffic.sum()
    else:
        cost = costs.costs(network.capacity, traffic, outcome())[objective.name]
    return Costs(cost, cost)


def fortz_thorup(network: Network, load: Array) -> Array:
    return (network.capacity * (np.diff(SLOPES, prepend=0) * jnp.maximum(load[:, None] - KINKS, 0)).sum(1)).sum()


def prices(objective: Objective, network: Network, load: Array) -> Array:
    """[arcs] about the share by which the cost rises with one more packet a second on each arc."""

    def total(load: Array) -> Array:
        if objective.name == "FT":
            return fortz_thorup(network, load + 1e-9)  # an idle arc has the first slope
        if objective.name in ("MLU", "LOST"):
            return _norm(network, load, objective.norm)
        return (load * (twin.queue(load)[1] + network.capacity * network.propagation)).sum()

    cost, slopes = jax.value_and_grad(total)(load)
    return slopes / network.capacity / (cost + 1e-30)


def movable_peak(network: Network, load: Array) -> Array:
    """The highest utilisation that weights can change, and never zero."""
    return jnp.maximum(jnp.where(network.bridge, 0.0, load).max(), 1e-20)


def _norm(network: Network, load: Array, order: Array | float) -> Array:
    peak = jax.lax.stop_gradient(movable_peak(network, load))
    return peak * (1e-20 + (jnp.where(network.bridge, 0.0, load / peak) ** order).sum()) ** (1 / order)
