"""The networks and traffic that a policy trains on, so that it serves others: generated, and from the Topology Zoo."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
from jax import Array
from scipy.sparse.csgraph import minimum_spanning_tree

from envs_native.routing.engineering import ecmp, objectives
from envs_native.routing.engineering.network import Network, default_weights, network_of
from envs_native.routing.engineering.search import Problem
from envs_native.routing.topology import Topology
from envs_native.routing.topology_files import catalogue, load_topology

NODES = 24
LINKS = 42
NETWORKS = 1024
ZOO_SHARE = 0.25
ZOO_NODES = 19  # at most, and Abilene is left out: so all larger networks, and that one, are unseen
LINE_RATE = 1e10
LONGEST_DELAY = 0.02  # seconds across a network


def draw(key: Array) -> Problem:
    """A network of the mix, and a gravity matrix with which default OSPF fills its busiest link by 40 to 120%."""
    pick_key, mass_key, noise_key, style_key = jax.random.split(key, 4)
    pick = jax.random.randint(pick_key, (), 0, NETWORKS)
    network: Network = jax.tree.map(lambda leaf: jnp.asarray(leaf)[pick], networks())
    unevenness, roughness, fit, fill = jax.random.uniform(style_key, (4,))
    is_at = network.tail == np.arange(NODES)[:, None]
    ports = (is_at * network.capacity * network.up).sum(1)
    mass = jax.random.exponential(mass_key, (2, NODES)) ** (0.5 + unevenness)
    mass *= jnp.where(ports > 0, (ports / ports.max()) ** jnp.maximum(1.5 * fit - 0.5, 0.0), 0.0)
    noise = jnp.exp(roughness**2 * jax.random.normal(noise_key, (NODES, NODES)))
    traffic = jnp.outer(*mass) * noise * ~np.eye(NODES, dtype=bool)
    share = ecmp.shortest_paths(network, network.default, NODES).share
    load = ecmp.loads(network, share, ecmp.throughput(network, share, traffic))
    return Problem(network, traffic[None] * (0.4 + 0.8 * fill) / objectives.movable_peak(network, load))


@cache
def networks() -> Network:
    """Every leaf is [NETWORKS, 2 × LINKS]."""
    random = np.random.default_rng(0)
    zoo = zoo_topologies()
    shapes = [
        zoo[random.integers(len(zoo))] if random.random() < ZOO_SHARE else generate(random) for _ in range(NETWORKS)
    ]
    return jax.tree.map(
        lambda *leaves: np.stack(leaves), *(network_of(_equipped(random, own), LINKS) for own in shapes)
    )


def zoo_topologies() -> list[Topology]:
    """Those with at least two cycles."""
    names = [name for name in catalogue() if name.startswith("topozoo/") and "Abilene" not in name]
    return [own for own in map(load_topology, names) if own.size <= ZOO_NODES and own.size < len(own.links) <= LINKS]


def generate(random: np.random.Generator) -> Topology:
    """A spanning tree of random points, and more links. They prefer near nodes, and either hubs or leaves."""
    size = int(random.integers(8, NODES + 1)) if random.random() < 0.3 else NODES
    position = random.random((size, 2))
    length = np.linalg.norm(position[:, None] - position, axis=-1)
    standing = random.exponential(size=size) ** random.choice([0, 1, 2])
    appeal = np.outer(standing, standing) / (length + 0.02) ** random.uniform(1, 5)
    graph = nx.from_scipy_sparse_array(minimum_spanning_tree(1 / appeal))
    for _ in range(min(LINKS - size + 1, round(size * random.uniform(0.2, 0.9)))):
        adjacent = nx.to_numpy_array(graph, weight=None) + np.eye(size)
        end = random.choice(size, p=(lonely := (adjacent.sum(1) - 1) ** -3) / lonely.sum())
        if (wanted := appeal[end] * (adjacent[end] == 0)).any():
            graph.add_edge(end, random.choice(size, p=wanted / wanted.sum()))
    return Topology.of([str(node) for node in range(size)], list(graph.edges), position=position)


def _equipped(random: np.random.Generator, topology: Topology) -> Topology:
    """With capacities of up to three classes, lengths, and present weights of the kinds that operators have."""
    count = len(topology.links)
    degree = topology.adjacent.sum(1)[topology.links].min(1)
    rank = (degree + random.normal(0, 1.5, count)).argsort().argsort() / count
    classes = (rank[:, None] < random.random(random.choice([0, 0, 1, 1, 2]))).sum(1)
    capacity = LINE_RATE / random.choice([2, 4, 4, 10, 16]) ** classes
    length = np.tile(random.uniform(0.03, 0.3, count), 2)
    by_length = np.ceil(length * 10 ** random.uniform(2, 4))
    default = default_weights(np.tile(capacity, 2))
    weights = [default, default, default // 10, by_length][random.integers(4)]
    return replace(topology, capacity=capacity, weights=weights, propagation=LONGEST_DELAY * length)
