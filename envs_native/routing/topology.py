"""A network of full-duplex links, and the constants that its three simulators share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components, shortest_path

from envs_native.settings import InputError

CAPACITY = 9000.0  # bit/s in each direction, unless the topology says otherwise
MEAN_BITS = 999.5  # of a packet: an exponential with mean 1000, rounded down
QUEUE = 33  # packets at a port, the one being sent included
WARM_UP = 50.0  # seconds; measuring starts here, and ends at DURATION
DURATION = 1024.0
LEAST_RATE = 0.001  # packets/s; the simulators' files have three decimals, and cannot say zero
MAX_NODES = 2000
MAX_LINKS = 10_000
HEAVIEST_COST = 65_535  # of an OSPF interface

NSFNET_LINKS = (
    *[(0, 1), (0, 2), (0, 3), (1, 2), (1, 7), (2, 5), (3, 4), (3, 8), (4, 5), (4, 6), (5, 10)],
    *[(5, 12), (6, 7), (7, 9), (8, 11), (8, 13), (9, 10), (9, 11), (9, 13), (11, 12), (12, 13)],
)


@dataclass(frozen=True, eq=False)
class Topology:
    """N nodes and E links. Link e is two *arcs*: e runs from its lower node to its higher, and E + e back."""

    names: tuple[str, ...]
    links: np.ndarray  # [E, 2] the lower node first, in ascending order, which is the order of the actions
    capacity: np.ndarray  # [E] bit/s in each direction, unless there is a `back_capacity`
    position: np.ndarray | None = None  # [N, 2] for pictures
    demands: np.ndarray | None = None  # [N, N] traffic that came with it, in any unit
    back_capacity: np.ndarray | None = None  # [E] from the higher node to the lower
    weights: np.ndarray | None = None  # [2E] the operator's present OSPF costs
    propagation: np.ndarray | None = None  # [2E] seconds

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        links: ArrayLike,
        capacity: ArrayLike = CAPACITY,
        position: np.ndarray | None = None,
        demands: np.ndarray | None = None,
    ) -> "Topology":
        """From links in any order and direction. Raises InputError if they make no network that can be routed."""
        ends = np.sort(np.asarray(links, int).reshape(-1, 2))
        if not 3 <= len(names) <= MAX_NODES or len(ends) > MAX_LINKS:
            raise InputError(
                f"it has {len(names)} nodes and {len(ends)} links, and should have 3 to {MAX_NODES} nodes "
                f"and at most {MAX_LINKS} links."
            )
        order = np.lexsort(ends.T[::-1])
        built = cls(tuple(names), ends[order], np.broadcast_to(capacity, len(ends))[order] * 1.0, position, demands)
        for link, value in enumerate(built.capacity):
            if not 0 < value < np.inf:
                raise InputError(f"{built.describe(link)} has capacity {value:g}, which should be above 0.")
        parts = connected_components(built.adjacent, directed=False)[1]
        if parts.any():
            main = parts == np.bincount(parts).argmax()
            here = names[main.argmax()]
            there = names[main.argmin()]
            raise InputError(
                f"the network is not connected: no path leads from {here!r} to {there!r}. "
                f"To keep the {main.sum()} nodes that are, set env.largest_component=true."
            )
        return built

    def __repr__(self) -> str:
        return f"<Topology of {self.summary}>"

    @property
    def summary(self) -> str:
        rates = dict.fromkeys(f"{rate:,.0f}" for rate in (self.arc_capacity.min(), self.arc_capacity.max()))
        return f"{self.size} nodes and {len(self.links)} links of {' to '.join(rates)} bit/s"

    def describe(self, link: int) -> str:
        return "the link from {!r} to {!r}".format(*(self.names[node] for node in self.links[link]))

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def tail(self) -> np.ndarray:
        """[2E] the node that each arc leaves."""
        return self.links.T.reshape(-1)

    @property
    def head(self) -> np.ndarray:
        """[2E] the node that each arc reaches."""
        return self.links.T[::-1].reshape(-1)

    @property
    def arc_capacity(self) -> np.ndarray:
        """[2E] in bit/s."""
        return np.append(self.capacity, self.capacity if self.back_capacity is None else self.back_capacity)

    def faster(self, factor: float) -> "Topology":
        """With all capacities multiplied."""
        back = None if self.back_capacity is None else self.back_capacity * factor
        return replace(self, capacity=self.capacity * factor, back_capacity=back)

    @property
    def service_rate(self) -> np.ndarray:
        """[2E] the packets per second that each arc can send."""
        return self.arc_capacity / MEAN_BITS

    @cached_property
    def arc(self) -> np.ndarray:
        """[N, N] the arc from the row's node to the column's, or -1."""
        table = np.full((self.size, self.size), -1)
        table[self.tail, self.head] = np.arange(len(self.tail))
        return table

    @property
    def adjacent(self) -> np.ndarray:
        return self.arc >= 0

    @property
    def port(self) -> np.ndarray:
        """[N, N] the row node's port to the column's, or -1. Ports count from 0 in ascending order of neighbour."""
        return np.where(self.adjacent, self.adjacent.cumsum(1) - 1, -1)

    @cached_property
    def hops(self) -> np.ndarray:
        """[N, N] the fewest links between two nodes."""
        return shortest_path(self.adjacent, unweighted=True).astype(int)

    @property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """Indexing a matrix with it gives the pair vector: the entries off the diagonal, row by row."""
        return np.nonzero(~np.eye(self.size, dtype=bool))


def nsfnet() -> Topology:
    return Topology.of([str(node) for node in range(14)], NSFNET_LINKS)


def ring(size: int) -> Topology:
    angle = np.pi / 2 - 2 * np.pi * np.arange(size) / size
    links = [(node, (node + 1) % size) for node in range(size)]
    return Topology.of([str(node) for node in range(size)], links, position=np.c_[np.cos(angle), np.sin(angle)])
