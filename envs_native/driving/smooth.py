"""Practice episodes whose reward is differentiable in the actions: the distance from the log, and from others."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import TimeStep
from envs_native.driving import observe, route_view
from envs_native.driving.episode import Motion, timestep_of
from envs_native.driving.practice import Practice, X
from envs_native.driving.route_view import Clearances
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import own_frame


class SmoothPractice(Practice):
    """It keeps no metrics."""

    keeps_track = False

    def step(self, key: Array, state: DrivingState, action: Array) -> tuple[DrivingState, TimeStep]:
        after, timestep = super().step(key, state, action)
        effort = X.get("effort", 0.3) * (action**2).sum(-1) + 5 * (jnp.maximum(jnp.abs(action) - jnp.array([0.9, 0.55]), 0) ** 2).sum(-1)
        return after, timestep._replace(reward=timestep.reward - jnp.where(state.acting & ~state.done, effort, 0.0))

    def _observe(self, state: DrivingState, motion: Motion) -> tuple[DrivingState, TimeStep]:
        library = self.library
        cars = state.cars
        viewpoints = observe.viewpoints(library, state, motion.yaw_rate(cars))
        features, gaps = jax.vmap(partial(route_view.view, library), (None, 0, 0))(*viewpoints)
        log = library.logged(state.cast.car, state.frame)
        ahead, left = own_frame(cars.x - log.x, cars.y - log.y, log.heading)
        distance = jnp.sqrt(ahead**2 + left**2 + 0.1)
        cost = distance + X.get("lat", 0.0) * jnp.sqrt(left**2 + 0.04) / (1 + jax.lax.stop_gradient(ahead / 5) ** 2)
        cost += X.get("speed", 0.0) * jnp.sqrt((cars.speed - log.speed) ** 2 + 0.1)
        cost += self.config.collision_penalty * _intrusion(gaps).sum(-1)
        return state, timestep_of(state, features, jnp.where(motion.moved, -cost, 0.0))


def _intrusion(gaps: Clearances) -> Array:
    """0 at the margins around a road user, and 1 on touching it."""
    depth = jnp.maximum(1 - jnp.maximum(gaps.lengthwise / X.get("ml", 2.0), gaps.sideways / X.get("ms", 0.6)), 0.0)
    return jnp.where(gaps.seen, jnp.where(depth < 1, depth**2, 2 * depth - 1), 0.0)
