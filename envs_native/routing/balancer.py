"""The balancer behind the Env interface."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray
from envs_native.capabilities import Baseline
from envs_native.routing import twin
from envs_native.routing.base import NetworkEnv
from envs_native.routing.config import BalancerConfig
from envs_native.routing.costs import Outcome
from envs_native.routing.formats.listing import LoadedNetwork
from envs_native.routing.paths import hop_count_table
from envs_native.routing.scaling import Scaled
from envs_native.routing.topology import ring
from envs_native.routing.traffic import open_traffic


class Balancer(NetworkEnv):
    """On a ring, the setting is each node's probability of sending a packet for each destination through port 0."""

    Config = BalancerConfig
    kind = "balancer"

    def __init__(self, config: BalancerConfig) -> None:
        topology = ring(config.nodes)
        ports = np.take_along_axis(topology.port, hop_count_table(topology), 1)
        self.hop_route = np.where(topology.hops > 0, ports == 0, -1.0)
        self.first_setting = np.full(len(topology.pairs[0]), 0.5)
        scaled = Scaled(topology, LoadedNetwork(topology, topology.names))
        super().__init__(config, topology, open_traffic(config, scaled, fitted=False))

    def apply(self, setting: Array, action: Array) -> Array:
        return jnp.clip(super().apply(setting, action), 0, 1)

    def route(self, setting: Array) -> Array:
        return jnp.full(self.hop_route.shape, -1.0, float).at[self.topology.pairs].set(setting)

    def twin(self, traffic: Array, route: AnyArray) -> tuple[Outcome, twin.Loads]:
        return twin.by_probability(self.topology, traffic, route, self.least_rate)

    def baselines(self) -> Mapping[str, Baseline]:
        return {
            "hop_count": lambda key, state, timestep: self.towards(state, self.hop_route[self.topology.pairs]),
            "even": lambda key, state, timestep: self.towards(state, self.first_setting),
            "random": lambda key, state, timestep: self.towards(state, jax.random.uniform(key, state.setting.shape)),
        }
