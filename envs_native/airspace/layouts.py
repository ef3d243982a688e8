"""Starts and goals that are drawn afresh for each episode."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from envs_native.airspace import geometry as geo
from envs_native.airspace.config import MAX_AIRCRAFT, AirspaceConfig
from envs_native.airspace.vector import Vector
from envs_native.settings import InputError

SPACING = 2 * geo.SEPARATION
CIRCLE_MARGIN = 4.0
CIRCLE_JITTER = 2.0
# Discs dropped at random jam once they cover 0.547 of the plane. At this cover about one try in 15 still fits.
MAX_COVER = 0.35
MAX_ROUNDS = 100
Progress = tuple[Array, Array]  # the points so far, and how many of them are placed


def capacity(config: AirspaceConfig) -> int:
    """The most aircraft that the layout can place in this airspace."""
    if config.layout == "circle":
        return int(2 * math.pi * (config.size - CIRCLE_MARGIN) / geo.SEPARATION)
    if config.layout == "flow":
        return int(2 * math.pi * config.size / SPACING)
    if config.layout in ("crossing", "merge"):
        return MAX_AIRCRAFT
    return int(MAX_COVER * (2 * config.size) ** 2 / (math.pi * (SPACING / 2) ** 2))


def check_capacity(config: AirspaceConfig) -> None:
    if config.num_aircraft > (most := capacity(config)):
        raise InputError(
            f"env.num_aircraft={config.num_aircraft} is too many for the airspace: the {config.layout} layout "
            f"has room for {most} at env.size={config.size:g}. Lower env.num_aircraft or raise env.size."
        )


def spawn(key: Array, config: AirspaceConfig) -> tuple[Array, Array, Array]:
    """Starts [N, 2], goals [N, 2], and whether some aircraft found no free place."""
    if config.layout == "circle":
        angle = 2 * math.pi * jnp.arange(config.num_aircraft) / config.num_aircraft
        jitter = jax.random.uniform(key, (config.num_aircraft, 2), minval=-CIRCLE_JITTER, maxval=CIRCLE_JITTER)
        start = (config.size - CIRCLE_MARGIN) * Vector.towards(angle).stacked() + jitter
        return start, -start, jnp.zeros((), bool)
    side_key, place_key = jax.random.split(key)
    side = jnp.where(jax.random.uniform(side_key, (config.num_aircraft,)) < 0.5, -1.0, 1.0)
    points, placed = _place_randomly(place_key, jnp.stack([side, -side]), config.size)
    return points[0], points[1], (placed < config.num_aircraft).any()


def _place_randomly(key: Array, sides: Array, size: float) -> tuple[Array, Array]:
    """Starts and goals [2, N, 2] on the halves `sides` [2, N], and how many of each were placed clear of the others."""
    count = sides.shape[1]
    tries = max(32, count + count // 2)  # in a round

    def attempt(progress: Progress, side: Array, draw: Array) -> Progress:
        """Try one place for the next point. A failed try stays there until a later one replaces it."""
        points, placed = progress
        index = jnp.arange(count)
        x = size * side[jnp.minimum(placed, count - 1)] * draw[0]
        y = size * (2 * draw[1] - 1)
        crowded = ((points[:, 0] - x) ** 2 + (points[:, 1] - y) ** 2 < SPACING**2) & (index < placed)
        points = jnp.where((index >= placed)[:, None], jnp.stack([x, y]), points)
        return points, placed + ~crowded.any()

    def one_round(carry: tuple[Progress, Array]) -> tuple[Progress, Array]:
        progress, rounds = carry
        draws = jax.random.uniform(jax.random.fold_in(key, rounds), (tries, 2, 2))
        progress, _ = jax.lax.scan(lambda now, draw: (jax.vmap(attempt)(now, sides, draw), None), progress, draws)
        return progress, rounds + 1

    def unfinished(carry: tuple[Progress, Array]) -> Array:
        (_, placed), rounds = carry
        return (placed < count).any() & (rounds < MAX_ROUNDS)

    nothing_placed = jnp.zeros((2, count, 2)), jnp.zeros(2, jnp.int32)
    first = nothing_placed, jnp.int32(0)
    if hardware.on_gpu():
        rounds = min(MAX_ROUNDS, math.ceil(_enough_tries(count, size) / tries))
        return jax.lax.fori_loop(0, rounds, lambda _, carry: one_round(carry), first)[0]
    return jax.lax.while_loop(unfinished, one_round, first)[0]


def _enough_tries(count: int, size: float) -> float:
    """To place `count` points in all but one episode in 10⁹, were each as hard as the last on a crowded half."""
    from scipy.stats import binom, nbinom  # which takes half a second to import

    crowd = binom.isf(1e-9, count, 0.5)
    cover = min(0.5, crowd * math.pi * (SPACING / 2) ** 2 / (2 * size**2))
    free = 1 - 4 * cover + 3.308 * cover**2 + 1.407 * cover**3  # random sequential adsorption (Schaaf and Talbot, 1989)
    return count + nbinom.isf(1e-9, count, free)
