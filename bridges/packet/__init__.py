"""Our own packet simulator. It needs numba, from the routing extra."""

from bridges.packet.backend import simulate_packets

__all__ = ["simulate_packets"]
