"""Flax linen modules, and the graph operations that feed them."""

from jaxmarl_lab.networks.attention import GraphNetwork
from jaxmarl_lab.networks.initialise import fresh_params

__all__ = ["GraphNetwork", "fresh_params"]
