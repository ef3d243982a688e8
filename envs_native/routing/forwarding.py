"""Traffic along a table of next hops: what each arc carries, and what each path adds up to.

Arrays end in a batch axis. Flows are kept by destination, [node or arc, destination], so no path is ever listed.
A packet crosses at most N arcs, which bounds the work also where the table has loops.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.routing.dense import over_nodes
from envs_native.routing.topology import Topology


class Forwarding(ABC):
    def __init__(self, topology: Topology, next_hop: Array) -> None:
        self._tail = topology.tail
        self._head = topology.head
        self._itself = np.eye(topology.size, dtype=bool)[..., None]
        self._used = (next_hop[self._tail] == self._head[:, None, None]) & ~self._itself[self._tail]

    def carried(self, source: Array, kept: Array) -> Array:
        """[2E] what reaches each arc of the traffic `source` [N, N], if each passes on its share `kept` [2E]."""
        return jnp.where(self._used, self._at_nodes(source, kept)[self._tail], 0.0).sum(1)

    @abstractmethod
    def along_paths(self, wait: Array, kept: Array) -> tuple[Array, Array]:
        """[N, N] the sum of `wait` and the product of `kept` on each path; infinity and 0 where it never arrives."""

    @abstractmethod
    def _at_nodes(self, source: Array, kept: Array) -> Array:
        """[N, N] the traffic at the row's node that is bound for the column's."""


def forwarding(topology: Topology, next_hop: Array) -> Forwarding:
    return (_Doubling if hardware.on_gpu() else _Sweeps)(topology, next_hop)


class _Sweeps(Forwarding):
    """One sweep over the arcs moves all traffic one hop. There are as many as the longest path needs."""

    def __init__(self, topology: Topology, next_hop: Array) -> None:
        super().__init__(topology, next_hop)
        self._at_goal = jnp.broadcast_to(self._itself, next_hop.shape).astype(float)

        def unfinished(loop: tuple[Array, Array]) -> Array:
            depth, arrives = loop
            return (depth < topology.size) & (arrives.min() < 1)

        def further(loop: tuple[Array, Array]) -> tuple[Array, Array]:
            depth, arrives = loop
            return depth + 1, jnp.maximum(self._itself, self._onward(arrives[self._head]))

        self._depth, self._arrives = jax.lax.while_loop(unfinished, further, (jnp.int32(0), self._at_goal))

    def along_paths(self, wait: Array, kept: Array) -> tuple[Array, Array]:
        def extend(_: Array, path: tuple[Array, Array]) -> tuple[Array, Array]:
            delay, survival = path
            delay = self._onward(wait[:, None] + delay[self._head])
            survival = self._onward(kept[:, None] * survival[self._head]) + self._itself
            return delay, survival

        delay, survival = jax.lax.fori_loop(0, self._depth, extend, (jnp.zeros_like(self._at_goal), self._at_goal))
        return jnp.where(self._arrives > 0, delay, jnp.inf), survival

    def _at_nodes(self, source: Array, kept: Array) -> Array:
        passed = jnp.where(self._used, kept[:, None], 0.0)

        def sweep(_: Array, there: Array) -> Array:
            return source.at[self._head].add(passed * there[self._tail])

        return jax.lax.fori_loop(1, self._depth, sweep, source)

    def _onward(self, values: Array) -> Array:
        """For each node and destination, the entry of `values` [arc, destination] that lies on its way."""
        return jnp.zeros(self._at_goal.shape).at[self._tail].add(jnp.where(self._used, values, 0.0))


class _Doubling(Forwarding):
    """Pointer jumping: a leg of m hops grows to 2m, or to m + 1, so about log₂ N dense steps cover N hops.

    Traffic that has arrived, or has no way on, stays at its node.
    """

    def __init__(self, topology: Topology, next_hop: Array) -> None:
        super().__init__(topology, next_hop)
        self._nodes = np.arange(topology.size, dtype=np.int32)[:, None, None]
        next_hop = next_hop.astype(jnp.int32)
        arcs = jnp.asarray(topology.arc, jnp.int32).at[self._nodes, next_hop]
        self._arc = jnp.where(self._itself, -1, arcs.get(mode="fill", fill_value=-1, wrap_negative_indices=False))
        self._doubles = [doubles for bit in f"{topology.size:b}"[1:] for doubles in (True, False)[: 1 + int(bit)]]
        self._ends = [jnp.where(self._arc < 0, self._nodes, next_hop)]  # where each leg leads; the first is one hop
        for doubles in self._doubles:
            self._ends.append(_at(self._ends[-1], self._ends[-1 if doubles else 0]))

    def along_paths(self, wait: Array, kept: Array) -> tuple[Array, Array]:
        arrives = self._ends[-1] == self._nodes[:, 0]
        delay = self._over_legs(wait, jnp.add, 0.0)[-1]
        survival = self._over_legs(kept, jnp.multiply, 1.0)[-1]
        return jnp.where(arrives, delay, jnp.inf), jnp.where(arrives, survival, 0.0)

    def _at_nodes(self, source: Array, kept: Array) -> Array:
        survival = self._over_legs(kept, jnp.multiply, 1.0)
        there = source  # summed over fewer hops than the present leg has
        for number, doubles in enumerate(self._doubles):
            leg = number if doubles else 0
            moved = self._pushed(there * survival[leg], self._ends[leg])
            there = moved + (there if doubles else source)
        return there

    def _pushed(self, traffic: Array, ends: Array) -> Array:
        """`traffic` [N, N] moved to its `ends`: for each destination, a product with a one-hot matrix."""

        def add(total: Array, end: Array, amount: Array) -> Array:
            return total + jnp.where(end == self._nodes, amount, 0.0)

        return over_nodes(add, jnp.zeros_like(traffic), ends, traffic)

    def _over_legs(self, by_arc: Array, combine: Callable[[Array, Array], Array], neutral: float) -> list[Array]:
        """For each leg, [N, N] the entries of `by_arc` [2E] along it, combined."""
        legs = [jnp.where(self._arc < 0, neutral, _at(by_arc[:, None], jnp.maximum(self._arc, 0)))]
        for number, doubles in enumerate(self._doubles):
            first = number if doubles else 0
            legs.append(combine(legs[first], _at(legs[-1], self._ends[first])))
        return legs


def _at(values: Array, rows: Array) -> Array:
    return jnp.take_along_axis(values, rows, 0, mode="promise_in_bounds", wrap_negative_indices=False)
