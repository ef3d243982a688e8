"""Observations: the published raw row, or features in each aircraft's own frame."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.flat.rules import AirspaceState, Threats
from envs_native.airspace.vector import Vector, where
from envs_native.api import Graph, Observation

RAW_FEATURES = 9
LOCAL_FEATURES = 6
RANGE = 60.0  # NM: beyond it, an aircraft is a neighbour only if it is a threat
THREAT_MINUTES = 4.6  # a conflict weight above 0.01


def raw(state: AirspaceState, threats: Threats) -> Observation:
    """The row [x, y, vx, vy, separation, goal x, goal y, speed, heading], and the whole conflict graph."""
    seen = state.seen
    velocity = state.track * geo.SPEED
    goal = state.destination
    ones = jnp.ones_like(state.seen.x)
    row = [seen.x, seen.y, velocity.x, velocity.y, geo.SEPARATION * ones, goal.x, goal.y, geo.SPEED * ones]
    weight = threats.weight[:, : len(ones)]  # symmetric
    return Observation(jnp.stack([*row, state.heading]).T, graph=Graph(weight > 0, weight))


def raw_scale(size: float) -> tuple[float, ...]:
    return (size, size, geo.SPEED, geo.SPEED, geo.SEPARATION, size, size, geo.SPEED, math.pi)


def local(state: AirspaceState, threats: Threats, size: float, neighbours: int) -> Observation:
    """Scaled features that no shift of the traffic and no number of aircraft changes; see docs/airspace.md."""
    alert = state.status == geo.ALERT
    # An alerted aircraft turns from its heading, which the original rules let differ from its track.
    ahead = where(alert, state.facing, state.track)
    homeward = (state.destination - state.seen).unit()
    remaining = (state.destination - state.seen).length()
    goal = homeward.seen_along(ahead)
    to_border = jax.tree.map(
        lambda at, way: (size - jnp.sign(way) * at) / jnp.maximum(abs(way), 1e-6), state.seen, ahead
    )
    own = [
        goal.x,
        goal.y,
        jnp.clip(4 * goal.y, -1, 1),
        jnp.minimum(remaining / 50, 2),
        jnp.clip(1 - jnp.minimum(to_border.x, to_border.y) / 30, 0, 1),
        alert,
    ]

    index, mask = _most_relevant(state, threats.minutes, neighbours)  # [K, N]
    offset = (state.seen[index] - state.seen).seen_along(ahead)
    way = ahead[index].seen_along(ahead)
    way_home = homeward[index].seen_along(ahead)
    distance = offset.length()
    edges = [
        offset.x / (distance + 1e-6),
        offset.y / (distance + 1e-6),
        jnp.minimum(distance / 20, 4),
        jnp.clip(3 - distance / geo.SEPARATION, 0, 3),
        way.x,
        way.y,
        jnp.sign(remaining[index] - remaining),  # differs between the two, which breaks the symmetry
        # As they fly now; if this aircraft turns back to its goal; and if both do, as they will when the alert ends.
        *_encounter(offset, Vector(way.x - 1, way.y)),
        *_encounter(offset, way - goal),
        *_encounter(offset, way_home - goal),
    ]
    graph = Graph(
        mask=mask.T,
        weight=jnp.where(mask, threats.weight[index, jnp.arange(len(alert))], 0.0).T,
        neighbours=index.T,
        edges=jnp.stack([jnp.where(mask, edge, 0.0) for edge in edges]).T,
    )
    features = jnp.stack([jnp.where(state.flying, feature, 0.0) for feature in own]).T
    return Observation(features, graph=graph)


def _encounter(offset: Vector, drift: Vector) -> tuple[Array, ...]:
    """The closest approach at a relative velocity of `drift` × SPEED: its signed distance, side, time and danger."""
    rate = jnp.maximum(drift.dot(drift), 1e-6)
    miss = offset.cross(drift) * jax.lax.rsqrt(rate) / geo.SEPARATION
    minutes = -offset.dot(drift) / (geo.SPEED * rate)
    danger = jnp.where(minutes > 0, jnp.clip(3 - 2 * jnp.abs(miss), 0, 2), 0.0)
    return jnp.clip(miss / 2, -1.5, 1.5), jnp.clip(3 * miss, -1, 1), jnp.clip(minutes / 3, -1, 3), danger


def _most_relevant(state: AirspaceState, minutes: Array, count: int) -> tuple[Array, Array]:
    """Indices and mask [count, N]: threats, soonest first; then those who pass closest in the next four minutes."""
    offset = geo.relative(state.seen, state.seen)
    velocity = state.track * geo.SPEED
    distance = offset.length()
    drift = geo.relative(velocity, velocity)
    miss = jnp.sqrt(geo.closest_approach(offset, drift, 0.0, 4.0))
    threat = minutes < THREAT_MINUTES
    rank = jnp.where(threat, jnp.maximum(minutes, 0.0) + distance / 100, 2 * THREAT_MINUTES + miss + distance / 4)
    listed = geo.pairs_of(state.flying) & (threat | (distance < RANGE))

    # Positive floats order as their bits do. With the index in the low bits, a plain minimum finds each next
    # neighbour, which is several times quicker on a CPU than `top_k`.
    own = jnp.arange(len(rank), dtype=jnp.int32)
    low = (1 << len(rank).bit_length()) - 1
    empty = jnp.iinfo(jnp.int32).max
    bits = jax.lax.bitcast_convert_type(rank.astype(jnp.float32), jnp.int32)
    keys = jnp.where(listed, (bits & ~low) | own[:, None], empty)
    found = [keys.min(0)]
    for _ in range(count - 1):
        found.append(jnp.where(keys > found[-1], keys, empty).min(0))
    chosen = jnp.stack(found)[:, : len(rank)]
    return jnp.where(chosen < empty, chosen & low, own), chosen < empty
