"""The figures of answers, by the twin or by a packet simulator, beside default OSPF's and the optimum."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.routing import costs
from envs_native.routing.costs import Outcome
from envs_native.routing.engineering import ecmp, objectives, queues
from envs_native.routing.engineering.network import Network
from envs_native.routing.engineering.optimum import least_utilisation
from envs_native.routing.engineering.search import Problem, Search
from envs_native.routing.topology import Topology

CHUNK_ENTRIES = 50_000  # matrices × arcs × nodes in one call

Figures = dict[str, np.ndarray]


class Answered(NamedTuple):
    """Leaves are [matrices, ...]."""

    traffic: np.ndarray  # [N, N]
    weights: np.ndarray  # [arcs]
    table: np.ndarray | None  # [arcs, N] the next hops, where no weights give them
    seed: np.ndarray


class Simulated(NamedTuple):
    outcome: Outcome  # with no propagation
    load: np.ndarray  # [arcs] what each is offered, over its capacity


class MultipathBackend(Protocol):
    """A packet simulator, behind a bridge."""

    name: str

    def judge(self, traffic: np.ndarray, next_hops: np.ndarray, seeds: np.ndarray) -> Sequence[Simulated]:
        """For each of `traffic` [matrices, N, N], under its `next_hops` [matrices, arcs, N]."""

    def close(self) -> None: ...


class Judge:
    def __init__(self, topology: Topology, network: Network, search: Search) -> None:
        self._topology = topology
        self._network = network
        self._search = search
        self._optima: dict[bytes, float] = {}
        self.chunk = max(1, CHUNK_ENTRIES // (len(network.tail) * topology.size))
        self.counts_failures = search.failures
        self.backend: MultipathBackend | None = None
        self._by_twin = jax.jit(jax.vmap(hardware.pinned(self._predicted)))
        self._by_packets = jax.jit(self._measured)

    def figures(self, answered: Answered) -> Figures:
        """For up to `chunk` matrices. Besides scalars there are `load` [arcs] and `next_hops` [arcs, N]."""
        count = len(answered.traffic)
        filled = jax.tree.map(lambda leaf: np.resize(leaf, (self.chunk, *leaf.shape[1:])), answered)
        found = {name: np.array(values[:count]) for name, values in self._by_twin(filled).items()}
        if self.backend:
            simulated = self.backend.judge(answered.traffic, found["next_hops"], answered.seed)
            for at, own in enumerate(simulated):
                for name, value in self._by_packets(answered.traffic[at], found["next_hops"][at], own).items():
                    found[name][at] = value
        return found

    def optimum(self, traffic: np.ndarray) -> float:
        if (key := hashlib.blake2b(traffic.tobytes()).digest()) not in self._optima:
            self._optima[key] = least_utilisation(self._topology, traffic)
        return self._optima[key]

    def _predicted(self, answered: Answered) -> dict[str, Array]:
        network: Network = jax.tree.map(jnp.asarray, self._network)
        traffic = jnp.asarray(answered.traffic)
        weights = jnp.asarray(answered.weights)
        if answered.table is None:
            share = ecmp.shortest_paths(network, weights, len(traffic)).share
        else:
            share = ecmp.even_shares(network, jnp.asarray(answered.table))
        load = ecmp.loads(network, share, ecmp.throughput(network, share, traffic))
        figures = self._summed_up(traffic, load, queues.predict(network, share, traffic))
        if self._search.failures:
            cases = self._search.failure_costs(Problem(network, traffic[None]), weights).exact[:, 0]
            figures |= {"cost": cases.max(), "worst_failure": cases.argmax() - 1}
        return figures | {"next_hops": share > 0}

    def _measured(self, traffic: Array, next_hops: Array, simulated: Simulated) -> dict[str, Array]:
        """Failures are not simulated, so a cost that counts them stays the twin's."""
        network: Network = jax.tree.map(jnp.asarray, self._network)
        travel = ecmp.along_paths(network, ecmp.even_shares(network, next_hops), network.propagation[:, None])
        outcome = simulated.outcome._replace(delay=simulated.outcome.delay + travel)
        figures = self._summed_up(traffic, jnp.asarray(simulated.load), outcome)
        return {name: value for name, value in figures.items() if name != "cost" or not self._search.failures}

    def _summed_up(self, traffic: Array, load: Array, outcome: Outcome) -> dict[str, Array]:
        side = costs.side_metrics(self._network.capacity, traffic, outcome)
        return side | {
            "cost": objectives.costs_of(
                objectives.Objective(self._search.objective), self._network, traffic, load, lambda: outcome
            ).exact,
            "peak_utilisation": load.max(),
            "loss_rate": side["lost"] / traffic.sum(),
            "load": load,
        }
