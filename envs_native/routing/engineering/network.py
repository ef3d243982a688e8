"""A topology as arrays that a program takes as data, so that one program serves many networks."""

from typing import NamedTuple

import networkx as nx
import numpy as np

from envs_native.api import AnyArray
from envs_native.routing.topology import HEAVIEST_COST, Topology

FASTEST_WEIGHT = 100  # of the fastest link under default OSPF; it leaves room to go lower


class Network(NamedTuple):
    """Every leaf is [arcs]. The way back along an arc is half of them further on."""

    tail: AnyArray
    head: AnyArray
    capacity: AnyArray  # packets/s
    propagation: AnyArray  # seconds
    up: AnyArray  # it exists and has not failed
    bridge: AnyArray  # no path avoids it, so no weight changes its load
    default: AnyArray  # the weights of default OSPF
    present: AnyArray  # the operator's, or else those
    tour: AnyArray  # the arcs by the node that they leave, with the nodes in the order of a depth-first search


def default_weights(capacity: np.ndarray) -> np.ndarray:
    """Inverse capacity, in whole numbers within OSPF's range."""
    slowness = capacity.max() / capacity
    unit = np.clip(HEAVIEST_COST // slowness.max(), 1, FASTEST_WEIGHT)
    return np.minimum(np.round(unit * slowness), HEAVIEST_COST).astype(np.int32)


def network_of(topology: Topology, links: int | None = None) -> Network:
    """With room for `links`, of which those that it lacks are down."""
    count = len(topology.links)
    graph = nx.Graph(topology.links.tolist())
    bridges = {frozenset(ends) for ends in nx.bridges(graph)}
    visited_at = np.argsort(list(nx.dfs_preorder_nodes(graph)))
    default = default_weights(topology.arc_capacity)

    def padded(values: AnyArray, kind: type, blank: float) -> np.ndarray:
        both_ways: np.ndarray = np.broadcast_to(values, 2 * count).reshape(2, count).astype(kind)
        return np.pad(both_ways, ((0, 0), (0, (links or count) - count)), constant_values=blank).reshape(-1)

    tail = padded(topology.tail, np.int32, 0)
    return Network(
        tail=tail,
        head=padded(topology.head, np.int32, 0),
        capacity=padded(topology.service_rate, np.float32, 1),
        propagation=padded(0 if topology.propagation is None else topology.propagation, np.float32, 0),
        up=padded(True, bool, False),
        bridge=padded([frozenset(ends) in bridges for ends in topology.links.tolist()] * 2, bool, True),
        default=padded(default, np.int32, 1),
        present=padded(default if topology.weights is None else topology.weights, np.int32, 1),
        tour=visited_at[tail].argsort(kind="stable").astype(np.int32),
    )
