"""The airspace's constants, and the geometry of pairs of aircraft.

A *pair table* [N, W] holds at [j, i] a quantity of aircraft j as seen from aircraft i. Its width W is N rounded up to
whole vector registers, and sums run down its columns: a CPU then has no scalar remainder to work through.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.airspace.vector import Vector, polynomial

SPEED = 7.5  # NM a minute: 450 kt
STEP_SECONDS = 24
STEP_MINUTES = STEP_SECONDS / 60
USUAL_STEPS = 200  # the limit of an episode
LEVEL = 35_000.0  # ft, of traffic that states none
CLIMB_RATE = 1500.0  # ft a minute, up or down: BlueSky's default
SEPARATION = 5.0
ROUNDING = 5e-4  # NM, about a metre: what float32 positions can drift by in a flight
ARRIVAL_RADIUS = 2.0
NMAC_DISTANCE = 0.082
TURNS = tuple(math.radians(degrees) for degrees in (10, 5, 0, -5, -10))
NEAR_MINUTES = math.log(2)
FAR_MINUTES = 103.972  # where the published simulator's float32 exp(-t) reaches zero
CRUISE, ARRIVED, EXITED, ALERT = range(4)  # the statuses of an aircraft
SIMD_WIDTH = 8
_EXP2 = polynomial(lambda t: (2**t - 1) / t, 5)


def widen(values: Array) -> Array:
    """Bring `values` [N] to the width of a pair table; what the extra columns hold is never read."""
    extra = jnp.resize(values[:SIMD_WIDTH], (-len(values) % SIMD_WIDTH,))
    # XLA stores a concatenation that several tables read. It would redo a `pad`, and all before it, for every pair.
    return jax.lax.optimization_barrier(jnp.concatenate([values, extra]))


def relative(other: Vector, own: Vector) -> Vector:
    """The pair tables of other[j] - own[i]."""
    return other.map(widen)[: len(other.x), None] - own.map(widen)


def pairs_of(selected: Array) -> Array:
    """The pair table of: both are selected, and they are not the same aircraft."""
    wide = widen(selected.astype(float))  # floats fill the same SIMD lanes as the geometry; booleans would not
    return wide[: len(selected), None] * wide > jnp.eye(len(selected), len(wide))


def total(table: Array) -> Array:
    """Each aircraft's sum over the others, [N]."""
    return table.sum(0)[: len(table)]


def total_above_half(weight: Array) -> Array:
    """The total of what each weight, from 0 to 1, has above one half."""
    # There a float's bits count in steps of 2⁻²⁴. XLA sums integers in the pass that makes them, and floats in another.
    steps = weight.astype(jnp.float32).view(jnp.int32) - np.float32(0.5).view(np.int32)
    return total(jnp.maximum(steps, 0) >> 4) / 2**20


def counts(*tables: Array) -> list[Array]:
    """The totals of boolean pair tables, each of which is a superset of the next.

    As many totals as fit side by side in an integer are added up in one pass.
    """
    bits = len(tables[0]).bit_length()
    together = tables[: 31 // bits]
    rest = tables[31 // bits :]
    packed = jnp.int32(0)
    ones = 0
    for at, table in enumerate(together):
        ones += 1 << bits * at
        packed = jnp.where(table, ones, packed)
    packed = total(packed)
    totals = [(packed >> bits * at) & (2**bits - 1) for at in range(len(together))]
    return totals + counts(*rest) if rest else totals


def minutes_to_loss(offset: Vector, drift: Vector, counted: Array, radius: float) -> Array:
    """Time until each pair is within `radius`, all velocities held: inf if it never will.

    For a pair that is within it the result is at most 0: its squared distance less the squared radius.

    `offset` and `drift` are the other aircraft's relative position and velocity.
    """
    gap = offset.dot(offset) - radius**2
    closing = -offset.dot(drift)
    discriminant = radius**2 * drift.dot(drift) - offset.cross(drift) ** 2
    converging = (closing > 0) & (discriminant >= 0)
    ahead = jnp.where(counted & (converging | (gap <= 0)), gap, jnp.inf)
    return ahead / jnp.where(converging & (gap > 0), closing + jnp.sqrt(jnp.abs(discriminant)), 1.0)


def conflict_weight(minutes: Array) -> Array:
    """exp(-minutes) to float32 precision, at most 1, and above zero just as long as the pair is at least far."""
    # `jnp.exp` takes three times as long, and far longer on Intel's processors if the result is too small for a float.
    power = _bounded(minutes, 0.0, 60.0) * -math.log2(math.e)
    whole = jnp.floor(power)
    exponent_bits = (whole.astype(jnp.float32) + (2**23 + 127)).view(jnp.int32) << 23
    scale = exponent_bits.view(jnp.float32)  # 2 ** whole
    return jnp.where(minutes < FAR_MINUTES, scale * (1 + (power - whole) * _EXP2(power - whole)), 0.0)


def closest_approach(offset: Vector, drift: Vector, earliest: float, latest: float) -> Array:
    """Squared least distance of each pair between two times, in minutes from now."""
    minutes = -offset.dot(drift) / (drift.dot(drift) + 1e-12)
    miss = offset + drift * jnp.clip(minutes, earliest, latest)
    return miss.dot(miss)


def _bounded(values: Array, low: float, high: float) -> Array:
    """`jnp.clip`, less the instructions that it spends on passing NaN along."""
    values = jnp.where(values > low, values, low)
    return jnp.where(values < high, values, high)
