"""The changes of one weight that are worth a try, and a forecast of what each does.

Loads change only where paths begin or cease to tie. So a move takes an arc's weight to where, for some destination,
the arc ties with the best other way out of its node, or one past that. The forecast is of that node alone, to first
order, as in Gallager's method (1977): the traffic that changes sides, times the price of each side.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.routing.dense import over_nodes
from envs_native.routing.engineering import ecmp, objectives
from envs_native.routing.engineering.ecmp import FAR
from envs_native.routing.engineering.network import Network
from envs_native.routing.topology import HEAVIEST_COST

MOVES = 10  # of each arc: up or down, at the nearest tie or a drawn one, to it or past it; a jump; the way back
HEADROOM = 1.02  # over the busiest link's utilisation


class Flows(NamedTuple):
    """One traffic matrix under some weights."""

    up: Array  # [arcs] in this scenario
    paths: ecmp.Paths
    passing: Array  # [N, N] see `ecmp.throughput`
    load: Array  # [arcs] utilisation


class Moves(NamedTuple):
    """Every leaf is [arcs, MOVES]."""

    weight: Array  # the arc's after it
    shifted: Array  # packets/s that it would put on the arc, or take off it
    relief: Array  # the share of the cost that this traffic causes where it is
    burden: Array  # and where it would go
    crowding: Array  # it over the room that is left where it would go, summed along the way
    crowded: Array  # likewise where it is


class _Rivals(NamedTuple):
    """For each arc and destination, the best other ways out of the arc's node."""

    lead: Array  # by how much the arc is shorter than they are; ±FAR if no weight would turn that
    number: Array
    onward: Array  # [arcs, 2, N] their mean price and crowding for a packet a second, to the destination


def propose(key: Array, objective: objectives.Objective, network: Network, weights: Array, flows: Flows) -> Moves:
    network = network._replace(up=flows.up)
    peak = objectives.movable_peak(network, flows.load)
    room = jnp.where(network.bridge, jnp.inf, network.capacity * (HEADROOM * peak - flows.load))
    tolls = jnp.stack([objectives.prices(objective, network, flows.load), 1 / room], 1)[..., None]
    onward = tolls + ecmp.along_paths(network, flows.paths.share, tolls)[network.head]
    rivals = _rivals(network, weights, flows.paths, onward)

    # From here on destinations come first, and arcs last: sums over a first axis are several times quicker on a CPU.
    lead, count, at_stake, share, here, there = jax.lax.optimization_barrier(
        [values.T for values in (*rivals[:2], flows.passing[network.tail], flows.paths.share, onward, rivals.onward)]
    )
    at_stake *= jnp.abs(lead) < FAR
    changed = _new_weights(key, network, weights, lead, at_stake * (here[:, 0] + there[:, 0]))

    def add(sums: Array, lead: Array, if_tied: Array, at_stake: Array, share: Array, tolls: Array) -> Array:
        left = lead - (changed - weights)
        moved = jnp.abs(jnp.where(left == 0, if_tied, left > 0) - share) * at_stake
        return sums + moved * tolls[:, None]

    tolls = jnp.concatenate([jnp.ones_like(here[:, :1]), here, there], 1)
    sums = over_nodes(add, jnp.zeros((tolls.shape[1], *changed.shape)), lead, 1 / (1 + count), at_stake, share, tolls)
    amount, price, crowding, other_price, other_crowding = sums
    attracts = changed < weights
    forecast = Moves(
        weight=changed,
        shifted=jnp.where(attracts, amount, -amount),
        relief=jnp.where(attracts, other_price, price),
        burden=jnp.where(attracts, price, other_price),
        crowding=jnp.where(attracts, crowding, other_crowding),
        crowded=jnp.where(attracts, other_crowding, crowding),
    )
    return jax.tree.map(jnp.transpose, forecast)


def promise(moves: Moves) -> Array:
    """The share of the cost that each move is likely to save: its first-order gain, unless it overshoots."""
    return jnp.maximum(moves.relief - moves.burden, 0.0) / (1 + jnp.maximum(moves.crowding - moves.crowded, 0.0) ** 4)


def _rivals(network: Network, weights: Array, paths: ecmp.Paths, onward: Array) -> _Rivals:
    tail, head = network.tail, network.head
    shortest = paths.distance[tail]
    is_next_hop = paths.share > 0
    turns_back = paths.distance[head] == paths.distance[head, tail][:, None] + shortest
    via = jnp.where(turns_back | ~network.up[:, None], FAR, weights[:, None] + paths.distance[head])
    second = jax.ops.segment_min(jnp.where(is_next_hop, FAR, via), tail, len(paths.distance))[tail]
    counted = jnp.concatenate([jnp.ones_like(onward[:, :1]), onward], 1)
    own = counted * is_next_hop[:, None]
    is_alone = paths.share == 1
    sums = jnp.where(
        is_alone[:, None],
        ecmp.among_siblings(network, counted * (via == second)[:, None]),
        ecmp.among_siblings(network, own) - own,
    )
    rival = jnp.where(is_alone, second, shortest)
    lead = jnp.where(via >= FAR, -FAR, jnp.where(rival >= FAR, FAR, rival - via))
    return _Rivals(lead, sums[:, 0], jnp.maximum(sums[:, 1:], 0.0) / jnp.maximum(sums[:, :1], 1.0))


def _new_weights(key: Array, network: Network, weights: Array, lead: Array, interest: Array) -> Array:
    """[MOVES, arcs], from tables [N, arcs]. A destination is drawn in proportion to its `interest`.

    A move that is not to be had leaves the weight.
    """
    draws = jax.random.uniform(key, (len(lead) + len(weights),), minval=1e-9)
    # A race of exponential times, each with its step in the low bits.
    times = jax.lax.bitcast_convert_type((-jnp.log(draws[: len(lead), None]) / interest).astype(jnp.float32), jnp.int32)
    steps = []
    for sign, most in ((1, HEAVIEST_COST - weights), (-1, weights - 1)):
        gap = sign * lead
        is_open = (gap >= 0) & (gap <= most) & (interest > 0)
        drawn = jnp.where(is_open, times & ~HEAVIEST_COST | gap, np.iinfo(np.int32).max).min(0) & HEAVIEST_COST
        nearest = jnp.where(is_open, gap, FAR).min(0)
        nearest_tie = jnp.where(is_open & (gap > 0), gap, FAR).min(0)
        steps += [sign * jnp.where(step <= most, step, 0) for step in (nearest_tie, nearest + 1, drawn, drawn + 1)]
    jump = jnp.clip(jnp.round(weights * 4 ** (1.5 * draws[len(lead) :] - 0.5)), 1, HEAVIEST_COST).astype(weights.dtype)
    changed = jnp.stack([*(weights + step for step in steps), jump, network.present])
    return jax.lax.optimization_barrier(jnp.where(network.bridge, weights, changed))
