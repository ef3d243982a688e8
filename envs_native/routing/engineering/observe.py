"""What the agent of each arc sees. Nothing in it depends on the network's size, its units or its numbering."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Entities, Graph, Observation
from envs_native.routing.engineering import moves, objectives, search
from envs_native.routing.engineering.network import Network

OWN_FEATURES = 10
MOVE_FEATURES = 11
FEATURES = OWN_FEATURES + moves.MOVES * MOVE_FEATURES
ENTITIES = (Entities(OWN_FEATURES, moves.MOVES, MOVE_FEATURES, first_action=1),)
SMALL_SHARE = 0.003  # of the cost; features tell apart shares above about this


def observe(network: Network, progress: search.Progress) -> Observation:
    """Action 0 keeps an arc's weight, and each other makes one of its moves."""
    now = progress.now
    proposed = progress.moves
    load = progress.flows.load
    peak = objectives.movable_peak(network, load)
    busy = jnp.where(network.bridge, 0.0, load / peak)
    is_open = proposed.weight != now.weights[:, None]
    own = [
        busy,
        busy**progress.leg.norm,
        jnp.log(progress.leg.norm) - 2,
        jnp.log(network.capacity / network.capacity[busy.argmax()]) / 2,
        jnp.log(now.weights / network.default) / 2,
        now.weights != network.present,
        _compressed(proposed.relief.max(1)),
        _compressed(moves.promise(proposed).max()),
        jnp.log1p(progress.calls - progress.leg.lowest_at) / 3,
        _compressed(jnp.log((now.cost + 1e-30) / (progress.best.cost + 1e-30))),
    ]
    each = [
        is_open,
        jnp.log(proposed.weight / now.weights[:, None]),
        _signed_log(10 * proposed.shifted / (peak * network.capacity[:, None])) / 2,
        _compressed(proposed.relief),
        _compressed(proposed.burden),
        _compressed(proposed.relief - proposed.burden),
        _compressed(moves.promise(proposed)),
        _signed_log(proposed.crowding),
        _signed_log(proposed.crowded),
        _signed_log(proposed.crowding - proposed.crowded),
        search.recency(progress),
    ]
    of_moves = (jnp.stack(each, -1) * is_open[..., None]).reshape(len(load), -1)
    features = jnp.concatenate([jnp.stack(jnp.broadcast_arrays(*own), -1), of_moves], -1)
    available = jnp.pad(is_open, ((0, 0), (1, 0)), constant_values=True)
    return Observation(
        features * network.up[:, None], available, graph=_graph(network, busy, len(progress.flows.passing))
    )


def _compressed(share: Array) -> Array:
    return _signed_log(share / SMALL_SHARE) / 3


def _signed_log(values: Array) -> Array:
    return jnp.sign(values) * jnp.log(1 + jnp.abs(values))


def _graph(network: Network, busy: Array, size: int) -> Graph:
    """An arc hears its way back, and the busiest arcs into and out of each of its two nodes."""
    arcs = np.arange(len(busy))
    nodes = np.arange(size)[:, None]
    into, out_of = (jnp.where(ends == nodes, busy + network.up, 0.0).argmax(1) for ends in (network.head, network.tail))
    heard = [
        jnp.roll(arcs, len(arcs) // 2),
        *(own[end] for own in (into, out_of) for end in (network.tail, network.head)),
    ]
    neighbours = jnp.stack(heard, 1).astype(jnp.int32)
    mask = network.up[:, None] & (neighbours != arcs[:, None])
    edges = np.eye(len(heard), dtype=np.float32) * mask[..., None]
    return Graph(mask, mask.astype(float), jnp.where(mask, neighbours, arcs[:, None]).astype(jnp.int32), edges)
