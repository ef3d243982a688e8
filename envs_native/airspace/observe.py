"""What a policy is shown: the published raw row, or features in each aircraft's own frame."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.rules import ALERT, AirspaceState, Threats
from envs_native.api import Graph, Observation

RAW_FEATURES, LOCAL_FEATURES = 9, 6
RANGE = 60.0  # NM: beyond it, an aircraft is a neighbour only if it is a threat
THREAT_MINUTES = 4.6  # a conflict weight above 0.01


def raw(state: AirspaceState, threats: Threats) -> Observation:
    """The row [x, y, vx, vy, separation, goal x, goal y, speed, heading], and the whole conflict graph."""
    ones = jnp.ones_like(state.heading)[:, None]
    row = [state.seen, state.velocity, geo.SEPARATION * ones, state.goal, geo.SPEED * ones, state.heading[:, None]]
    minutes, weight = (table[:, : len(table)] for table in (threats.minutes, threats.weight))  # both symmetric
    return Observation(jnp.concatenate(row, -1), graph=Graph(minutes < geo.FAR_MINUTES, weight))


def raw_scale(size: float) -> tuple[float, ...]:
    return (size, size, geo.SPEED, geo.SPEED, geo.SEPARATION, size, size, geo.SPEED, math.pi)


def local(state: AirspaceState, threats: Threats, size: float, neighbours: int) -> Observation:
    """Scaled features that no shift of the traffic and no number of aircraft changes; see docs/airspace.md."""
    alert = state.status == ALERT
    # An alerted aircraft turns from its heading, which the original rules let differ from its track.
    ahead = jnp.where(alert[:, None], geo.direction(state.heading), state.velocity / geo.SPEED)
    homeward, remaining = geo.unit(state.goal - state.seen), geo.length(state.goal - state.seen)
    goal_x, goal_y = _in_frame(ahead, homeward)
    runway = (size - jnp.sign(ahead) * state.seen) / jnp.maximum(jnp.abs(ahead), 1e-6)
    own = [
        goal_x,
        goal_y,
        jnp.clip(4 * goal_y, -1, 1),
        jnp.minimum(remaining / 50, 2),
        jnp.clip(1 - runway.min(-1) / 30, 0, 1),
        alert,
    ]

    index, mask = _most_relevant(state, threats.minutes, neighbours)
    x, y = offset = _in_frame(ahead[:, None], state.seen[index] - state.seen[:, None])
    u, v = _in_frame(ahead[:, None], ahead[index])
    home_u, home_v = _in_frame(ahead[:, None], homeward[index])
    distance = jnp.sqrt(x * x + y * y)
    edges = [
        x / (distance + 1e-6),
        y / (distance + 1e-6),
        jnp.minimum(distance / 20, 4),
        jnp.clip(3 - distance / geo.SEPARATION, 0, 3),
        u,
        v,
        jnp.sign(remaining[index] - remaining[:, None]),  # differs between the two, so they can take different roles
        # As they fly now; if this aircraft turns back to its goal; and if both do, as they will when the alert ends.
        *_encounter(offset, (u - 1, v)),
        *_encounter(offset, (u - goal_x[:, None], v - goal_y[:, None])),
        *_encounter(offset, (home_u - goal_x[:, None], home_v - goal_y[:, None])),
    ]
    graph = Graph(
        mask=mask,
        weight=jnp.where(mask, threats.weight[index, jnp.arange(len(index))[:, None]], 0.0),
        neighbours=index,
        edges=jnp.where(mask[..., None], jnp.stack(edges, -1), 0.0),
    )
    return Observation(jnp.where(state.flying[:, None], jnp.stack(own, -1), 0.0), graph=graph)


def _in_frame(ahead: Array, vector: Array) -> geo.Pairs:
    """The components of `vector` along the unit vector `ahead` and to its left."""
    cos, sin = ahead[..., 0], ahead[..., 1]
    return cos * vector[..., 0] + sin * vector[..., 1], cos * vector[..., 1] - sin * vector[..., 0]


def _encounter(offset: geo.Pairs, drift: geo.Pairs) -> tuple[Array, ...]:
    """The closest approach at a relative velocity of `drift` × SPEED: its signed distance, side, time and danger."""
    (x, y), (u, v) = offset, drift
    rate = jnp.maximum(u * u + v * v, 1e-6)
    miss = (x * v - y * u) * jax.lax.rsqrt(rate) / geo.SEPARATION
    minutes = -(x * u + y * v) / (geo.SPEED * rate)
    danger = jnp.where(minutes > 0, jnp.clip(3 - 2 * jnp.abs(miss), 0, 2), 0.0)
    return jnp.clip(miss / 2, -1.5, 1.5), jnp.clip(3 * miss, -1, 1), jnp.clip(minutes / 3, -1, 3), danger


def _most_relevant(state: AirspaceState, minutes: Array, count: int) -> tuple[Array, Array]:
    """Indices and mask [N, count]: threats, soonest first; then those who pass closest in the next four minutes."""
    offset = x, y = geo.offsets(state.seen)
    distance = jnp.sqrt(x * x + y * y)
    miss = jnp.sqrt(geo.closest_approach(offset, geo.drifts(state.velocity, state.velocity), 0.0, 4.0))
    threat = minutes < THREAT_MINUTES
    rank = jnp.where(threat, jnp.maximum(minutes, 0.0) + distance / 100, 2 * THREAT_MINUTES + miss + distance / 4)
    listed = geo.pairs_of(state.flying) & (threat | (distance < RANGE))

    # Positive floats order as their bits do. With the index in the low bits, a plain minimum finds each next
    # neighbour, which is several times quicker on a CPU than `top_k`.
    own = jnp.arange(len(rank), dtype=jnp.int32)
    low, empty = (1 << len(rank).bit_length()) - 1, jnp.iinfo(jnp.int32).max
    bits = jax.lax.bitcast_convert_type(rank.astype(jnp.float32), jnp.int32)
    keys = jnp.where(listed, (bits & ~low) | own[:, None], empty)
    found = [keys.min(0)]
    for _ in range(count - 1):
        found.append(jnp.where(keys > found[-1], keys, empty).min(0))
    chosen = jnp.stack(found, -1)[: len(rank)]
    return jnp.where(chosen < empty, chosen & low, own[:, None]), chosen < empty
