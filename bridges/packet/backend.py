"""The packet simulator as a function, and as a routing backend."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bridges.routing_backend import HostBackend, Job, Observed, as_sent, too_many_packets
from envs_native.routing.base import NetworkEnv
from envs_native.routing.costs import Outcome, measured
from envs_native.routing.topology import DURATION, WARM_UP, Topology
from envs_native.settings import InputError, require


def simulate_packets(
    topology: Topology,
    traffic: ArrayLike,
    next_hop: ArrayLike,
    seed: int = 0,
    timing: Literal["spread", "original"] = "spread",
) -> Outcome:
    """Simulate `traffic` [N, N] in packets/s, forwarded by the table `next_hop` [N, N], for 1024 s.

    Rates are rounded to three decimals, and a flow's is at least 0.001. Diagonals are ignored. `timing="original"`
    repeats the original's runs, in which equal flows all start at one instant and a rate of 0 counts as 0.001.
    """
    rates = np.asarray(traffic, float)
    table = np.asarray(next_hop)
    pairs = topology.pairs
    if not rates.shape == table.shape == topology.arc.shape:
        raise InputError(f"traffic and next_hop should be {topology.arc.shape}, not {rates.shape} and {table.shape}.")
    for row, column in zip(*pairs, strict=True):
        if not 0 <= rates[row, column] < np.inf:
            raise InputError(
                f"traffic[{row}, {column}] is {rates[row, column]}, and should be finite and not negative."
            )
        if table[row, column] not in topology.head[topology.tail == row]:
            raise InputError(f"next_hop[{row}, {column}] is {table[row, column]}, which is no neighbour of node {row}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"seed={seed} should lie from 0 to 2**32 - 1.")
    if timing not in ("spread", "original"):
        raise InputError(f"timing={timing!r} should be 'spread' or 'original'.")
    spread = timing == "spread"
    rates = as_sent(rates, spread)
    if fault := too_many_packets(rates):
        raise InputError(f"With this traffic, {fault}")
    job = Job(rates, np.where(topology.hops > 0, table, -1).astype(int), seed, spread)
    return measured(*run_job(topology, job, False)[:2])


def run_job(topology: Topology, job: Job, split: bool) -> Observed:
    """With `split`, the route holds the probabilities of port 0 on a ring."""
    require("numba", "routing", "The packet simulator")
    from bridges.packet import events

    choices = None
    if split:
        arcs = topology.arc[topology.adjacent].reshape(-1, 1, 2).repeat(topology.size, 1)
    elif job.speed:
        arcs, choices = _next_arcs(topology, job.route)
    else:
        arcs = np.take_along_axis(topology.arc, job.route, 1)[..., None]
    probability = job.route if split else None
    capacity = topology.arc_capacity * (job.speed or 1.0)
    found = events.run(job.rates, arcs, probability, choices, topology.head, capacity, int(job.seed), job.spread)
    delay, dropped, bits = found
    if job.speed:
        return Observed(delay, dropped / (DURATION - WARM_UP), bits / (DURATION - WARM_UP))
    return Observed(delay, int(dropped // DURATION))


def _next_arcs(topology: Topology, is_next_hop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node and destination, its next hops' arcs in the order of their ports, and their number."""
    choices = np.zeros(topology.arc.shape, int)
    np.add.at(choices, topology.tail, is_next_hop)
    arcs = np.zeros((*choices.shape, choices.max()), int)
    filled = np.zeros_like(choices)
    for arc in topology.arc[topology.adjacent]:
        node = topology.tail[arc]
        goals = np.flatnonzero(is_next_hop[arc])
        arcs[node, goals, filled[node, goals]] = arc
        filled[node, goals] += 1
    return arcs, choices


class PacketBackend(HostBackend):
    name = "packet"

    def simulate(self, job: Job) -> Observed:
        return run_job(self._env.topology, job, self._env.kind == "balancer")


def join(env: NetworkEnv) -> NetworkEnv:
    require("numba", "routing", "env.simulator=packet")
    env.use_backend(PacketBackend(env))
    return env
