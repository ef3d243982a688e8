"""Starts and goals that are drawn afresh for each episode."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig

SPACING = 2 * geo.SEPARATION
CIRCLE_MARGIN, CIRCLE_JITTER = 4.0, 2.0
# Discs dropped at random jam once they cover 0.547 of the plane. At this cover about one try in 15 still fits.
MAX_COVER = 0.35
CANDIDATES, MAX_ROUNDS = 4, 500


def capacity(config: AirspaceConfig) -> int:
    """The most aircraft that the layout can place in this airspace."""
    if config.layout == "circle":
        return int(2 * math.pi * (config.size - CIRCLE_MARGIN) / geo.SEPARATION)
    return int(MAX_COVER * (2 * config.size) ** 2 / (math.pi * (SPACING / 2) ** 2))


def spawn(key: Array, config: AirspaceConfig) -> tuple[Array, Array, Array]:
    """Starts [N, 2], goals [N, 2], and whether some aircraft found no free place."""
    if config.layout == "circle":
        angle = 2 * math.pi * jnp.arange(config.num_aircraft) / config.num_aircraft
        jitter = jax.random.uniform(key, (config.num_aircraft, 2), minval=-CIRCLE_JITTER, maxval=CIRCLE_JITTER)
        start = (config.size - CIRCLE_MARGIN) * geo.direction(angle) + jitter
        return start, -start, jnp.zeros((), bool)
    side_key, place_key = jax.random.split(key)
    side = jax.random.rademacher(side_key, (config.num_aircraft,), float)
    points, failed = jax.vmap(_scatter, (0, 0, None))(jax.random.split(place_key), jnp.stack([side, -side]), config.size)
    return points[0], points[1], failed.any()


def _scatter(key: Array, side: Array, size: float) -> tuple[Array, Array]:
    """Place points in turn, each on its own half of the square, redrawing until it is clear of the earlier ones."""
    count = len(side)

    def attempt(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        points, placed, rounds, failed = carry
        draw = jax.random.uniform(jax.random.fold_in(key, placed * MAX_ROUNDS + rounds), (CANDIDATES, 2))
        candidates = size * jnp.stack([side[placed] * draw[:, 0], 2 * draw[:, 1] - 1], -1)
        x, y = geo.differences(candidates, points)
        clear = (x * x + y * y >= SPACING**2).all(1)
        give_up = ~clear.any() & (rounds + 1 == MAX_ROUNDS)
        settle = clear.any() | give_up
        points = jnp.where((jnp.arange(count)[:, None] == placed) & settle, candidates[clear.argmax()], points)
        return points, placed + settle, jnp.where(settle, 0, rounds + 1), failed | give_up

    start = jnp.full((count, 2), jnp.inf), jnp.int32(0), jnp.int32(0), jnp.zeros((), bool)
    points, _, _, failed = jax.lax.while_loop(lambda carry: carry[1] < count, attempt, start)
    return points, failed
