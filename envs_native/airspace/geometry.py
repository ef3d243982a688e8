"""The airspace's constants, and the geometry of pairs of aircraft."""

import math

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


def differences(own: Array, other: Array) -> Pairs:
    """other[j] - own[i] at [i, j], from two arrays [N, 2]."""
    return other[None, :, 0] - own[:, None, 0], other[None, :, 1] - own[:, None, 1]


def pairs_of(selected: Array) -> Array:
    """[N, N] both are selected, and they are not the same aircraft."""
    return selected[:, None] & selected[None, :] & ~jnp.eye(len(selected), dtype=bool)


def minutes_to_loss(offset: Pairs, drift: Pairs, counted: Array) -> Array:
    """Time until each pair loses separation, all velocities held: 0 if it has, inf if it never will.

    `offset` and `drift` are the other aircraft's relative position and velocity.
    """
    (x, y), (u, v) = offset, drift
    gap = x * x + y * y - SEPARATION**2
    closing = -(x * u + y * v)
    discriminant = SEPARATION**2 * (u * u + v * v) - (x * v - y * u) ** 2
    converging = (closing > 0) & (discriminant >= 0)
    minutes = gap / jnp.where(converging, closing + jnp.sqrt(jnp.maximum(discriminant, 0.0)), 1.0)
    return jnp.where(counted & (converging | (gap <= 0)), jnp.where(gap <= 0, 0.0, minutes), jnp.inf)


def closest_approach(offset: Pairs, drift: Pairs, earliest: float, latest: float) -> Array:
    """Squared least distance of each pair between two times, in minutes from now."""
    (x, y), (u, v) = offset, drift
    minutes = jnp.clip(-(x * u + y * v) / jnp.maximum(u * u + v * v, 1e-12), earliest, latest)
    return (x + u * minutes) ** 2 + (y + v * minutes) ** 2
