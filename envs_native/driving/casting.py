"""Which cars a practice episode controls, and for which frames."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving.config import DrivingConfig
from envs_native.driving.library import Library

LEAST_STEPS = 10  # that a car's log must have left, for the car to be chosen
MOST_SHIFT = 30  # frames, in self-play


class Opening(NamedTuple):
    scene: Array
    frame: Array
    lead: Array  # the car that the episode is drawn around


class Roles(NamedTuple):
    """[slots] as in `Cast`."""

    car: Array
    first: Array
    last: Array
    shift: Array


def scattered(config: DrivingConfig, library: Library, key: Array, goal_key: Array, opening: Opening) -> Roles:
    """The lead, and any other cars that are on the road then. Each may have an earlier goal of its own."""
    scene, frame, lead = opening
    slots = config.practice_cars
    cars, real = _cars_of(library, scene, slots)
    first, last = library.run(cars)
    able = real & (first <= frame) & (frame + LEAST_STEPS <= last)
    priority = jnp.where(able, jax.random.uniform(key, cars.shape) + (cars == lead), -1)
    priority, chosen = jax.lax.top_k(priority, slots)
    shortened, where = jax.random.uniform(goal_key, (2, slots))
    last = last[chosen]
    last -= ((shortened < config.random_goals) * where * (last - frame - LEAST_STEPS)).astype(jnp.int32)
    return Roles(jnp.where(priority < 0, -1, cars[chosen]), jnp.full(slots, frame), last, jnp.zeros_like(last))


def clip(config: DrivingConfig, library: Library, key: Array, goal_key: Array, opening: Opening) -> Roles:
    """The lead, and the cars that stay nearest to it, whenever they enter. The scene may end early for all."""
    scene, frame, lead = opening
    shortened, where, shifted = jax.random.uniform(goal_key, (3,))
    lead_last = library.run(lead)[1]
    cut = lead_last - (where**2 * (lead_last - frame - LEAST_STEPS)).astype(jnp.int32)
    cars, real = _cars_of(library, scene, config.practice_cars)
    shift_key, key = jax.random.split(key)
    shift = jax.random.randint(shift_key, cars.shape, -MOST_SHIFT, MOST_SHIFT + 1)
    shift *= (shifted < config.self_play) & (cars != lead)
    first, last = library.run(cars)
    first = jnp.maximum(first - shift, frame)
    last = jnp.minimum(last - shift, jnp.where(shortened < config.random_goals, cut, library.frames - 1))
    able = real & (first + LEAST_STEPS <= last) & (first < frame + config.practice_steps)
    moments = (first + jnp.linspace(0, 1, 5)[:, None] * (last - first)).astype(jnp.int32)
    theirs = library.logged(cars, moments + shift)
    leads = library.logged(lead, moments)
    distance = jnp.hypot(theirs.x - leads.x, theirs.y - leads.y).mean(0)
    remoteness = distance * jax.random.uniform(key, cars.shape, minval=0.5) / (last - first).clip(1)
    priority, chosen = jax.lax.top_k(jnp.where(able, -remoteness, -jnp.inf), config.practice_cars)
    used = priority > -jnp.inf
    return Roles(jnp.where(used, cars[chosen], -1), first[chosen], last[chosen], used * shift[chosen])


def _cars_of(library: Library, scene: Array, least: int) -> tuple[Array, Array]:
    """Numbers in the library, and which of them are this scene's."""
    places = jnp.arange(max(least, library.largest.cars))
    first, count = library.cars(scene)
    return first + places, places < count
