"""ECMP worked out plainly, with nothing of the twin's."""

import networkx as nx
import numpy as np


def graph_of(topology, weights, without=None):
    graph = nx.DiGraph()
    for arc, (tail, head) in enumerate(zip(topology.tail, topology.head, strict=True)):
        if arc % len(topology.links) != without:
            graph.add_edge(tail, head, weight=int(weights[arc]), arc=arc)
    return graph


def utilisation(topology, weights, traffic, without=None):
    """[arcs] with `traffic` in packets/s, and the link numbered `without` down."""
    graph = graph_of(topology, weights, without)
    carried = np.zeros(len(weights))
    for goal in graph:
        distance = nx.single_source_dijkstra_path_length(graph.reverse(), goal)
        passing = np.array(traffic[:, goal], float)
        for node in sorted(distance, key=distance.get, reverse=True):
            hops = {
                hop: edge["arc"]
                for hop, edge in graph[node].items()
                if edge["weight"] + distance.get(hop, np.inf) == distance[node]
            }
            for hop, arc in hops.items():
                carried[arc] += passing[node] / len(hops)
                passing[hop] += passing[node] / len(hops)
    return carried / topology.service_rate
