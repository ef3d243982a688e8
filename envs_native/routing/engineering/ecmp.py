"""Forwarding as OSPF routers do it: each splits a destination's traffic evenly over its next hops on shortest paths.

Arrays are by node or arc first, and by destination last.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.routing.engineering.network import Network

FAR = 2**29  # beyond any path of OSPF weights, and three times it fits 32 bits
UNCHECKED_NODES = 64  # up to which a GPU sweeps as often as any path could need, sooner than ask the host
TOURED_NODES = 128  # above which a CPU sweeps arc by arc


class Paths(NamedTuple):
    distance: Array  # [N, N]
    share: Array  # [arcs, N] of the traffic at its tail that an arc carries


def shortest_paths(network: Network, weights: Array, size: int) -> Paths:
    """By Floyd and Warshall's method, in whole numbers, so that paths tie exactly where a router's would."""
    weights = jnp.where(network.up, weights, FAR)
    direct = jnp.where(np.eye(size, dtype=bool), 0, FAR).astype(weights.dtype)

    def through(node: Array, distance: Array) -> Array:
        return jnp.minimum(distance, distance[:, node, None] + distance[node])

    distance = jax.lax.fori_loop(0, size, through, direct.at[network.tail, network.head].min(weights))
    via = weights[:, None] + distance[network.head]
    return Paths(distance, even_shares(network, (via == distance[network.tail]) & (via < FAR)))


def even_shares(network: Network, is_next_hop: Array) -> Array:
    """[arcs, N] from which arcs are next hops for each destination."""
    return is_next_hop / jnp.maximum(among_siblings(network, is_next_hop * 1.0), 1.0)


def among_siblings(network: Network, values: Array) -> Array:
    """For each arc, the sum of `values` [arcs, ..., N] over all that leave the same node."""
    return _by_node(values, network.tail)[network.tail]


def throughput(network: Network, share: Array, traffic: Array) -> Array:
    """[N, N] what passes each node for each destination: its own `traffic`, and all that reaches it."""
    if _is_toured(len(traffic)):
        ways_back = (network.tour + len(share) // 2) % len(share)
        return _toured(ways_back, network.head, network.tail, share, traffic)
    return _settled(lambda passing: traffic + _by_node(share * passing[network.tail], network.head), traffic)


def loads(network: Network, share: Array, passing: Array) -> Array:
    """[arcs] each arc's utilisation, from the `throughput`."""
    return (share * passing[network.tail]).sum(-1) / network.capacity


def along_paths(network: Network, share: Array, values: Array) -> Array:
    """[N, ..., N] from each node to each destination, the expected sum of `values` [arcs, ..., N or 1] on the way."""
    share = share.reshape(len(share), *[1] * (values.ndim - 2), -1)
    own = _by_node(share * values, network.tail)
    if _is_toured(len(own)):
        return _toured(network.tour, network.tail, network.head, share, own)
    return _settled(lambda rest: own + _by_node(share * rest[network.head], network.tail), own)


def _by_node(values: Array, nodes: Array) -> Array:
    size = values.shape[-1]
    if hardware.on_gpu():  # which would add a scatter's floats in any order
        return jnp.tensordot(jax.nn.one_hot(nodes, size, axis=0), values, 1, precision="highest")
    return jax.ops.segment_sum(values, nodes, size, mode="promise_in_bounds")


def _is_toured(size: int) -> bool:
    return size > TOURED_NODES and not hardware.on_gpu()


def _toured(arcs: Array, node: Array, other: Array, share: Array, own: Array) -> Array:
    """Each node's `own` values, plus a `share` of those at the `other` end of its arcs, by Gauss and Seidel's method.

    A sweep goes through the `arcs` and back, and uses what it has just found, so it takes in many hops of a path.
    """
    arcs, node, other, share, own = map(jnp.asarray, (arcs, node, other, share, own))

    def one_way(values: Array, arcs: Array) -> Array:
        def add(values: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
            arc, is_first = step
            so_far = jnp.where(is_first, own[node[arc]], values[node[arc]])
            return jax.lax.dynamic_update_index_in_dim(
                values, so_far + share[arc] * values[other[arc]], node[arc], 0
            ), None

        return jax.lax.scan(add, values, (arcs, node[arcs] != jnp.roll(node[arcs], 1)))[0]

    return _settled(lambda values: one_way(one_way(values, arcs), arcs[::-1]), own)


def _settled(sweep: Callable[[Array], Array], first: Array) -> Array:
    """Each sweep takes in one more hop, and no path has as many as there are nodes. A table that loops is cut off."""
    size = len(first)
    if hardware.on_gpu() and size <= UNCHECKED_NODES:
        return jax.lax.fori_loop(1, size, lambda _, values: sweep(values), first)

    def again(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        values, count, _ = loop
        after = sweep(values)
        return after, count + 1, (after != values).any() & (count + 1 < size)

    return jax.lax.while_loop(lambda loop: loop[2], again, (first, jnp.int32(1), jnp.bool_(True)))[0]
