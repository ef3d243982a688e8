"""Practice episodes whose reward is differentiable in the actions."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray, TimeStep
from envs_native.driving import observe, route_view, sensors
from envs_native.driving.config import DrivingConfig
from envs_native.driving.data.buckets import Buckets
from envs_native.driving.episode import Motion, timestep_of, twin
from envs_native.driving.neighbours import Relative
from envs_native.driving.practice import Practice
from envs_native.driving.state import DrivingState, Ego

SPEED_WEIGHT = 0.5  # of 1 m/s, in metres
SELF_PLAY_WEIGHT = 0.5  # of the logs, where they are shifted and may cross
EFFORT = 0.3
OVERSHOOT = 5.0  # on the square of an action's part that the car cannot follow, where no other gradient reaches
USEFUL_ACTION = (0.9, 0.55)
LENGTHWISE_MARGIN = 2.0  # metres
SIDEWAYS_MARGIN = 0.6
VERGE = 2.0  # metres from a centre line, at which the off-road penalty sets in


class SmoothPractice(Practice):
    """A car pays for its distance from its log, for coming near others or the verge, and for effort."""

    keeps_track = False

    def __init__(self, config: DrivingConfig, buckets: Buckets) -> None:
        super().__init__(config, buckets, twin)
        self.spec = replace(self.spec, score="return", headline=("return",), lower_is_better=())

    def step(self, key: Array, state: DrivingState, action: AnyArray) -> tuple[DrivingState, TimeStep]:
        after, timestep = super().step(key, state, action)
        overshoot = jnp.maximum(jnp.abs(action) - jnp.array(USEFUL_ACTION), 0)
        effort = (EFFORT * action**2 + OVERSHOOT * overshoot**2).sum(-1)
        return after, timestep._replace(reward=timestep.reward - jnp.where(state.acting & ~state.done, effort, 0.0))

    def metrics(self, state: DrivingState) -> dict[str, Array]:
        return {}

    def pool_metrics(self, played: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return played

    def _observe(self, state: DrivingState, motion: Motion) -> tuple[DrivingState, TimeStep]:
        config = self.config
        library = self.library
        moment, egos, visible = observe.viewpoints(library, state, motion.yaw_rate(state.cars))

        def one(ego: Ego, visible: Array) -> tuple[Array, Array]:
            off_centre = sensors.off_centre(ego.box, *library.lanes.near(state.scene, ego.box.x, ego.box.y))
            features, near = route_view.view(library, moment, ego, visible, off_centre)
            straying = jnp.maximum(jnp.abs(off_centre) - VERGE, 0) ** 2
            return features, config.collision_penalty * _intrusion(near).sum() + config.offroad_penalty * straying

        features, penalty = jax.vmap(one)(egos, visible)
        cost = jnp.where(state.cast.shift.any(), SELF_PLAY_WEIGHT, 1.0) * self._deviation(state) + penalty
        return state, timestep_of(state, features, jnp.where(motion.moved, -cost, 0.0))

    def _deviation(self, state: DrivingState) -> Array:
        """From the log, in metres; rounded off near zero."""
        cars = state.cars
        log = self.library.logged(state.cast.car, state.frame + state.cast.shift)
        distance = jnp.sqrt((cars.x - log.x) ** 2 + (cars.y - log.y) ** 2 + 0.1)
        return distance + SPEED_WEIGHT * jnp.sqrt((cars.speed - log.speed) ** 2 + 0.1)


def _intrusion(near: Relative) -> Array:
    """0 at the margins around a road user, and 1 on touching it."""
    depth = jnp.maximum(1 - jnp.maximum(near.lengthwise / LENGTHWISE_MARGIN, near.sideways / SIDEWAYS_MARGIN), 0.0)
    return jnp.where(near.seen, jnp.where(depth < 1, depth**2, 2 * depth - 1), 0.0)
