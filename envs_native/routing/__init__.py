"""Routing in a packet network. Units: seconds, bits, and packets per second."""

from envs_native.routing.balancer import Balancer
from envs_native.routing.config import BalancerConfig, RoutingConfig
from envs_native.routing.costs import Outcome
from envs_native.routing.env import Routing
from envs_native.routing.paths import link_weights, next_hops
from envs_native.routing.topology import Topology
from envs_native.routing.topology_files import load_topology
from envs_native.routing.twin import predict_delay

__all__ = [
    "Balancer",
    "BalancerConfig",
    "Outcome",
    "Routing",
    "RoutingConfig",
    "Topology",
    "link_weights",
    "load_topology",
    "next_hops",
    "predict_delay",
]
