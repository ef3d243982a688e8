"""The airspace's constants, and the geometry of pairs of aircraft.

A *pair table* [N, W] holds at [j, i] a fact about aircraft j as seen from aircraft i. Its width W is N rounded up to
whole vector registers, and sums run down its columns: a CPU then has no scalar remainder to work through.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

SPEED = 7.5  # NM a minute: 450 kt
STEP_MINUTES = 0.4
SEPARATION = 5.0
ARRIVAL_RADIUS = 2.0
NMAC_DISTANCE = 0.082
TURNS = tuple(math.radians(degrees) for degrees in (10, 5, 0, -5, -10))
NEAR_MINUTES = math.log(2)
FAR_MINUTES = 103.972  # where the published simulator's float32 exp(-t) reaches zero
LANES = 8

Pairs = tuple[Array, Array]
"""The x and y of a vector per pair. A trailing axis of two would keep the CPU's vector units idle."""


def length(vector: Array) -> Array:
    return jnp.sqrt(vector[..., 0] ** 2 + vector[..., 1] ** 2)


def unit(vector: Array) -> Array:
    """`vector` [..., 2] at length one; zero stays zero."""
    return vector / jnp.maximum(length(vector), 1e-12)[..., None]


def direction(angle: Array) -> Array:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)


def bearing(vector: Array) -> Array:
    return jnp.arctan2(vector[..., 1], vector[..., 0]) % (2 * math.pi)


def widen(values: Array) -> Array:
    """Bring `values` [N] to the width of a pair table; what the extra columns hold is never read."""
    extra = jnp.resize(values[:LANES], (-len(values) % LANES,))
    # XLA stores a concatenation that several tables read. It would redo a `pad`, and all before it, for every pair.
    return jax.lax.optimization_barrier(jnp.concatenate([values, extra]))


def offsets(position: Array) -> Pairs:
    """The pair tables of position[j] - position[i], from [N, 2]."""
    x, y = widen(position[:, 0]), widen(position[:, 1])
    return x[: len(position), None] - x, y[: len(position), None] - y


def drifts(own: Array, other: Array) -> Pairs:
    """The pair tables of other[j] - own[i], from two velocities [N, 2]."""
    # Only one table reads `own`, so `widen` would be redone for every pair. A product never is.
    u, v = jnp.matmul(own.T, jnp.eye(len(own), len(own) + -len(own) % LANES, dtype=own.dtype), precision="highest")
    return other[:, :1] - u, other[:, 1:] - v


def pairs_of(selected: Array) -> Array:
    """The pair table of: both are selected, and they are not the same aircraft."""
    wide = widen(selected.astype(float))  # floats fill the same lanes as the geometry; booleans would not
    return wide[: len(selected), None] * wide > jnp.eye(len(selected), len(wide))


def total(table: Array) -> Array:
    """Each aircraft's sum over the others, [N]."""
    return table.sum(0)[: len(table)]


def counts(first: Array, second: Array) -> tuple[Array, Array]:
    """The totals of two boolean pair tables, in one pass."""
    packed = total(first.astype(jnp.int32) + (second.astype(jnp.int32) << 16))
    return packed & 0xFFFF, packed >> 16


def minutes_to_loss(offset: Pairs, drift: Pairs, counted: Array) -> Array:
    """Time until each pair loses separation, all velocities held: inf if it never will.

    For a pair that has lost it the result is at most 0: its squared distance less the squared separation.

    `offset` and `drift` are the other aircraft's relative position and velocity.
    """
    (x, y), (u, v) = offset, drift
    gap = x * x + y * y - SEPARATION**2
    closing = -(x * u + y * v)
    discriminant = SEPARATION**2 * (u * u + v * v) - (x * v - y * u) ** 2
    converging = (closing > 0) & (discriminant >= 0)
    ahead = jnp.where(counted & (converging | (gap <= 0)), gap, jnp.inf)
    return ahead / jnp.where(gap <= 0, 1.0, jnp.maximum(closing + jnp.sqrt(jnp.maximum(discriminant, 0.0)), 1e-20))


def closest_approach(offset: Pairs, drift: Pairs, earliest: float, latest: float) -> Array:
    """Squared least distance of each pair between two times, in minutes from now."""
    (x, y), (u, v) = offset, drift
    minutes = jnp.clip(-(x * u + y * v) / jnp.maximum(u * u + v * v, 1e-12), earliest, latest)
    return (x + u * minutes) ** 2 + (y + v * minutes) ** 2
