"""From the units of a user's files to the simulators' bit/s and packets/s."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from envs_native.routing.formats.listing import LoadedNetwork
from envs_native.routing.topology import CAPACITY, MEAN_BITS, Topology
from envs_native.settings import InputError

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

    @property
    def packets_per_demand(self) -> float:
        """The factor for the demands that came with the capacities, and share their unit."""
        return self.scale * min(self.network.units, default=1.0) / MEAN_BITS


def scale_network(network: LoadedNetwork, same_units: bool) -> Scaled:
    """With `same_units` the median link carries 9000 bit/s."""
    topology = network.topology
    if same_units:
        scale = CAPACITY / np.median(topology.capacity)
        return Scaled(replace(topology, capacity=topology.capacity * scale), network, scale, True)
    if topology.capacity.min() < LEAST_CAPACITY:
        raise InputError(
            f"{topology.describe(int(topology.capacity.argmin()))} carries {topology.capacity.min():g} bit/s, and a "
            "packet has 1000 bits. If capacities and traffic are in another unit, such as Gbit/s, set env.units=same."
        )
    return Scaled(topology, network)
