"""Flax linen modules, and the graph operations that feed them."""

from jaxmarl_lab.networks.agents import FeedForward
from jaxmarl_lab.networks.attention import GraphNetwork
from jaxmarl_lab.networks.initialise import fresh_params
from jaxmarl_lab.networks.interface import Inputs, Outputs
from jaxmarl_lab.networks.layers import MLP

__all__ = ["MLP", "FeedForward", "GraphNetwork", "Inputs", "Outputs", "fresh_params"]
