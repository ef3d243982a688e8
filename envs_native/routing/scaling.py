"""From the units of a user's files to the simulators' bit/s and packets/s."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.routing.config import RANDOM_TRAFFIC, RoutingConfig
from envs_native.routing.formats.listing import LoadedNetwork, ReadOptions
from envs_native.routing.topology import CAPACITY, MEAN_BITS, Topology
from envs_native.routing.topology_files import load_network
from envs_native.settings import InputError
from envs_native.tables.rows import error_context

LEAST_CAPACITY = 100.0


class Scaled(NamedTuple):
    """A network as it is simulated."""

    topology: Topology
    network: LoadedNetwork  # as it was read
    scale: float = 1.0  # from its capacities to the topology's
    same_units: bool = False  # a side that states no unit has the other's

    def packets_per_unit(self, units: frozenset[float]) -> float:
        """The factor to packets/s, for traffic that was written in `units`: in bit/s, or as it is if there are none."""
        own = self.network.units
        if self.same_units and bool(own) != bool(units):
            if len(own | units) > 1:
                several = "capacities" if own else "traffic"
                none = "traffic" if own else "capacities"
                raise InputError(f"There are several units in the {several}, and none in the {none}. State it there.")
            return self.scale * (min(own) if own else 1 / min(units)) / MEAN_BITS
        if self.same_units or units:
            return self.scale / MEAN_BITS
        if own - {1.0}:
            raise InputError(
                "The capacities state a unit, and the traffic none. If it is the same, set env.units=same. Or state "
                "it in the traffic's title or header, as in (Mbit/s) or (packets/s)."
            )
        return 1.0

    def speed_up(self, units: frozenset[float]) -> float | None:
        """The real line rates over the topology's, with traffic that was written in `units`. None if none is stated."""
        if not self.same_units or self.network.units:
            return 1 / self.scale
        return min(units) / self.scale if units else None

    @property
    def packets_per_demand(self) -> float:
        """The factor for the demands that came with the capacities, and share their unit."""
        return self.scale * min(self.network.units, default=1.0) / MEAN_BITS


def open_network(config: RoutingConfig) -> Scaled:
    literal = any(map(Path(config.topology).match, config.literal))
    by_direction = config.problem == "operator"
    reading = ReadOptions(config.capacity, config.ignore_columns, literal, config.largest_component, by_direction)
    network = load_network(config.topology, reading)
    own_rates = config.traffic not in (*RANDOM_TRAFFIC, "AUTO", "DEMANDS")
    if config.units == "same" and own_rates and not (network.has_capacities or config.capacity):
        raise InputError(f"{config.topology} states no capacities. Give env.capacity, in your traffic's unit.")
    with error_context(config.topology):
        return scale_network(network, config.units == "same")


def scale_network(network: LoadedNetwork, same_units: bool) -> Scaled:
    """With `same_units` the median link carries 9000 bit/s."""
    topology = network.topology
    if same_units:
        scale = CAPACITY / np.median(topology.capacity)
        return Scaled(topology.faster(scale), network, scale, True)
    if topology.capacity.min() < LEAST_CAPACITY:
        raise InputError(
            f"{topology.describe(int(topology.capacity.argmin()))} carries {topology.capacity.min():g} bit/s, and a "
            "packet has 1000 bits. If capacities and traffic are in another unit, such as Gbit/s, set env.units=same."
        )
    return Scaled(topology, network)
