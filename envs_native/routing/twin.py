"""The twin: each arc as a finite queue, and the fixed point of their loads and losses.

Inside, arrays end in a batch axis, and flows are kept by destination, as in `forwarding`.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from envs_native import hardware
from envs_native.batch_last import batch_last, in_blocks
from envs_native.routing.costs import Outcome
from envs_native.routing.forwarding import forwarding
from envs_native.routing.topology import DURATION, LEAST_RATE, QUEUE, WARM_UP, Topology
from envs_native.settings import InputError

ROUNDS = 8
SPLIT_ROUNDS = 40
WAIT_FACTOR = 1.05  # fitted to recorded runs, which plain M/M/1/K reads 3.5% low
TRICKLE = 0.02  # packets/s below which a flow's first packet, which is sure to be sent, decides whether it starves
MOST_KEPT = 1 - 1e-5  # under split forwarding, so that traffic in a certain loop stays finite
BLOCK_ENTRIES = 40_000


class Loads(NamedTuple):
    """Every leaf is [2E], by arc."""

    offered: Array  # traffic over capacity, if nothing were dropped before it
    arriving: Array  # the same, less what is
    kept: Array  # the share of that which finds room in the queue
    wait: Array  # seconds in the queue and on the wire
    paths: Array  # the pairs that are routed over it


def predict_delay(topology: Topology, traffic: ArrayLike, next_hop: ArrayLike) -> Outcome:
    """Delays and loss for `traffic` [N, N] in packets/s, forwarded by the table `next_hop` [N, N], loops and all."""
    for name, matrix in (("traffic", traffic), ("next_hop", next_hop)):
        if np.shape(matrix) != topology.arc.shape:
            raise InputError(f"{name} should have shape {topology.arc.shape}, not {np.shape(matrix)}.")
    return by_table(topology, traffic, next_hop)[0]


def by_table(
    topology: Topology, traffic: ArrayLike, next_hop: ArrayLike, least_rate: float = 0.0
) -> tuple[Outcome, Loads]:
    """Every pair sends at least `least_rate`."""
    most = max(1, BLOCK_ENTRIES // (len(topology.tail) * topology.size))
    solve = batch_last(in_blocks(partial(_by_table, topology, least_rate), most))
    return solve(jnp.asarray(traffic, float), jnp.asarray(next_hop))


def by_probability(
    topology: Topology, traffic: ArrayLike, first_port: ArrayLike, least_rate: float = 0.0
) -> tuple[Outcome, Loads]:
    """On a ring, where `first_port` [N, N] is the probability that the row's node sends through port 0."""
    solve = batch_last(partial(_by_probability, topology, least_rate))
    return solve(jnp.asarray(traffic, float), jnp.asarray(first_port, float))


def queue(load: Array) -> tuple[Array, Array]:
    """M/M/1/K at this load: the share of packets that are kept, and the service times that each then takes.

    p_n ∝ load^n, which in overload is summed from the full end.
    """
    over = load > 1
    ratio = jnp.where(over, 1 / jnp.maximum(load, 1), load)
    total = moment = jnp.zeros_like(load)
    for count in reversed(range(QUEUE)):
        total = 1 + ratio * total
        moment = count + ratio * moment
    ahead = jnp.where(over, QUEUE - 1 - moment / total, moment / total)
    return jnp.where(over, ratio, 1.0) * total / (1 + ratio * total), 1 + WAIT_FACTOR * ahead


def _by_table(topology: Topology, least_rate: float, traffic: Array, next_hop: Array) -> tuple[Outcome, Loads]:
    rate = _rates(traffic, least_rate)
    service = topology.service_rate[:, None]
    flows = forwarding(topology, next_hop)
    whole = jnp.ones((len(service), rate.shape[-1]))
    offered = flows.carried(rate, whole) / service
    load = jax.lax.fori_loop(1, ROUNDS, lambda _, load: flows.carried(rate, queue(load)[0]) / service, offered)
    kept, turns = queue(load)
    wait = turns / service
    paths = flows.carried((traffic > 0) * 1.0, whole)
    return _outcome(rate, *flows.along_paths(wait, kept)), Loads(offered, load, kept, wait, paths)


def _by_probability(topology: Topology, least_rate: float, traffic: Array, first_port: Array) -> tuple[Outcome, Loads]:
    tail = topology.tail
    head = topology.head
    itself = np.eye(topology.size, dtype=bool)[..., None]
    rate = _rates(traffic, least_rate)
    service = topology.service_rate[:, None]
    first = (topology.port[tail, head] == 0)[:, None, None]
    share = jnp.where(itself[tail], 0.0, jnp.where(first, first_port[tail], 1 - first_port[tail]))

    def visits(kept: Array) -> Array:
        """[u, v, destination] how often a packet from u is at v."""
        passed = share * jnp.minimum(kept, MOST_KEPT)[:, None]
        return _power_series(jnp.zeros((topology.size, *rate.shape)).at[tail, head].set(passed))

    def carried(source: Array, kept: Array) -> Array:
        return (share * (source[:, None] * visits(kept)).sum(0)[tail]).sum(1)

    def relax(_: Array, kept: Array) -> Array:
        load = carried(rate, kept) / service
        return (kept + queue(load)[0]) / 2

    whole = jnp.ones((len(tail), rate.shape[-1]))
    kept = jax.lax.fori_loop(0, SPLIT_ROUNDS, relax, whole)
    load = carried(rate, kept) / service
    seen = visits(kept)
    wait = queue(load)[1] / service
    survival = (seen * itself).sum(1)
    spent = _by_tail(topology, share * (kept * wait)[:, None] * survival[head])
    delay = jnp.where(survival > 0, (seen * spent).sum(1) / jnp.maximum(survival, 1e-30), jnp.inf)
    loads = Loads(carried(rate, whole) / service, load, kept, wait, carried((traffic > 0) * 1.0, whole))
    return _outcome(rate, delay, jnp.minimum(survival, 1.0)), loads


def _by_tail(ring: Topology, values: Array) -> Array:
    """[N, ...] the sum of `values` [2E, ...] over the two arcs that leave each node."""
    if hardware.on_gpu():
        return values[ring.tail.argsort().reshape(ring.size, 2)].sum(1)
    return jnp.zeros((ring.size, *values.shape[1:])).at[ring.tail].add(values)


def _power_series(step: Array) -> Array:
    """I + M + M² + ... over the first two axes, by eliminating one node at a time."""

    def eliminate(node: Array, walks: Array) -> Array:
        return walks + walks[:, node, None] * walks[node] / (1 - walks[node, node])

    return np.eye(len(step))[..., None, None] + jax.lax.fori_loop(0, len(step), eliminate, step)


def _rates(traffic: Array, least_rate: float) -> Array:
    return jnp.where(np.eye(len(traffic), dtype=bool)[..., None], 0.0, jnp.maximum(traffic, least_rate))


def _outcome(rate: Array, delay: Array, survival: Array) -> Outcome:
    itself = np.eye(len(rate), dtype=bool)[..., None]
    sending = jnp.maximum(0.0, DURATION - jnp.maximum(WARM_UP, 1 / jnp.maximum(rate, LEAST_RATE)))
    starved = jnp.where(rate < TRICKLE, 1 - survival, 1.0) * jnp.exp(-rate * survival * sending)
    lost = (1 - WARM_UP / DURATION) * (rate * (1 - survival)).sum((0, 1))
    return Outcome(jnp.where(itself, -1.0, delay), lost, jnp.where(itself, 0.0, starved))
