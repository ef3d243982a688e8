"""From an action to link weights, and from those to a table of next hops."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.sparse.csgraph import shortest_path

from envs_native import hardware
from envs_native.batch_last import batch_last
from envs_native.routing.dense import over_nodes
from envs_native.routing.topology import Topology

HEAVIEST = 64_000  # fits OSPF's 16 bits, and a path of 256 such links still adds up exactly in float32


def link_weights(topology: Topology, action: ArrayLike) -> Array:
    """Whole numbers [E] in proportion to exp(action) / capacity: with equal capacities, to the action's softmax.

    Being whole, they tie exactly where they should, and can be given to a router as they are.
    """
    log_weight = jnp.nan_to_num(action) - np.log(topology.capacity / topology.capacity.max())
    return jnp.maximum(jnp.round(HEAVIEST * jnp.exp(log_weight - log_weight.max())), 1.0)


def hop_count_action(topology: Topology) -> np.ndarray:
    """The action that weighs all links alike. It leaves the box from 0 to 1 if capacities differ much."""
    logs = np.log(topology.capacity)
    return 0.5 + logs - (logs.max() + logs.min()) / 2


def next_hops(topology: Topology, weights: ArrayLike) -> Array:
    """[N, N] the lowest-numbered neighbour of the row's node on a lightest path to the column's; -1 on the diagonal."""
    return batch_last(partial(_next_hops, topology))(jnp.asarray(weights, float))


def _next_hops(topology: Topology, weights: Array) -> Array:
    direct = jnp.where(topology.adjacent[..., None], weights[topology.arc % len(weights)], jnp.inf)
    return (_by_squaring if hardware.on_gpu() else _by_floyd_warshall)(direct)


def _by_squaring(direct: Array) -> Array:
    """About log₂ N min-plus products. A row is also a column, since weights are the same both ways."""
    size = len(direct)
    distance = jnp.where(np.eye(size, dtype=bool)[..., None], 0.0, direct)
    for _ in range((size - 2).bit_length()):
        distance = over_nodes(lambda least, row: jnp.minimum(least, row[:, None] + row), distance, distance)

    def prefer(table: Array, node: Array, first_hop: Array, rest: Array) -> Array:
        return jnp.where((table < 0) & (first_hop[:, None] + rest == distance), node, table)

    nodes = jnp.arange(size, dtype=jnp.int32)
    return over_nodes(prefer, jnp.full(distance.shape, -1, jnp.int32), nodes, direct, distance)


def _by_floyd_warshall(direct: Array) -> Array:
    size = len(direct)
    itself = np.eye(size, dtype=bool)[..., None]

    def through(node: Array, distance: Array) -> Array:
        row = distance[node]  # also the column, since weights are the same both ways
        return jnp.minimum(distance, row[:, None] + row)

    def prefer(rank: Array, table: Array) -> Array:
        node = size - 1 - rank
        return jnp.where(direct[node][:, None] + distance[node] == distance, node, table)

    distance = jax.lax.fori_loop(0, size, through, jnp.where(itself, 0.0, direct))
    return jax.lax.fori_loop(0, size, prefer, jnp.full(distance.shape, -1, jnp.int32))


def tied_pairs(topology: Topology, weights: np.ndarray) -> int:
    """How many entries of the table have a second next hop that is as good, where a router might split traffic."""
    both = np.tile(weights, 2)
    direct = np.zeros(topology.arc.shape)
    direct[topology.tail, topology.head] = both
    distance = shortest_path(direct)
    choices = np.zeros(topology.arc.shape, int)
    np.add.at(choices, topology.tail, both[:, None] + distance[topology.head] == distance[topology.tail])
    return int((choices > 1).sum())


def hop_count_table(topology: Topology) -> np.ndarray:
    """What `next_hops` gives for equal weights."""
    onward = topology.adjacent[:, None] & (topology.hops[None] == topology.hops[..., None] - 1)
    return np.where(topology.hops > 0, onward.argmax(-1), -1).astype(np.int32)
