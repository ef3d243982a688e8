"""Short, varied episodes to learn from, and the expert's demonstrations in them.

A whole scene leaves most slots empty most of the time, and a few scenes are soon memorised. So a practice
episode takes a few cars from a random frame, and varies their journeys and what they are shown.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import PyTree, TimeStep
from envs_native.capabilities import Demonstration
from envs_native.driving import casting
from envs_native.driving.baselines import tracker
from envs_native.driving.config import DrivingConfig
from envs_native.driving.data.buckets import Buckets
from envs_native.driving.data.planner import POINTS
from envs_native.driving.episode import Episodes, Motion, Physics
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import Cars, Controls, wrapped
from envs_native.trees import prepend

CASTS = {"scattered": (casting.scattered, 0.2), "clip": (casting.clip, 0.5)}
"""By `env.practice_cast`; with the share of episodes that begin where their lead's log does."""
DETOUR = 3.0  # metres to the side
START_DEVIATIONS = np.array([[1.0], [0.5], [0.05], [0.5]], np.float32)  # ahead, left, heading, speed
NOISE_MEMORY = 0.8  # the correlation of the expert's noise, from one step to the next

Driver = Callable[[DrivingState, Array, Array], tuple[Controls, Array, Array]]


class Practice(Episodes):
    def __init__(self, config: DrivingConfig, buckets: Buckets, physics: Physics) -> None:
        super().__init__(config, buckets, physics, config.practice_cars, config.practice_steps)

    def reset(self, key: Array) -> tuple[DrivingState, TimeStep]:
        config = self.config
        bucket = self.data_stream.current
        choice_key, cast_key, goal_key, start_key = jax.random.split(key, 4)
        which, early, when, side = jax.random.uniform(choice_key, (4,))
        lead = (which >= bucket.car_bounds).sum(dtype=jnp.int32)
        first, last = self.library.run(lead)
        choose, from_the_start = CASTS[config.practice_cast]
        frame = first + (when * (early > from_the_start) * (last - casting.LEAST_STEPS - first + 1)).astype(jnp.int32)
        opening = casting.Opening(jnp.asarray(bucket.car_scenes)[lead], frame, lead)
        car, first, last, shift = choose(config, self.library, cast_key, goal_key, opening)

        hidden, haste = jax.random.uniform(jax.random.fold_in(choice_key, 1), (2,))
        untimed = jnp.full(len(car), hidden < (config.hidden_deadlines if config.deadline else 1.0))
        detour = self._detours(jax.random.fold_in(choice_key, 2))
        cast = Cast(car, first, jnp.where(car < 0, -1, last), untimed, shift, detour)
        hand = jnp.where(config.mirror & (side < 0.5), -1, 1)
        cars = self._displaced(start_key, self._on_log(cast))
        warp = config.time_warp if config.action == "balanced" else 0.0  # no other action can be scaled to match
        return self._begin(opening.scene, frame, cast, cars, hand, warp * (2 * haste - 1))

    def demonstrate(self, key: Array) -> Demonstration:
        """An episode driven by the tracker. It is disturbed as it goes, so that it also shows how to recover."""
        reset_key, noise_key = jax.random.split(key)
        noise = self.config.expert_noise * jax.random.normal(noise_key, (self.spec.max_steps, self.spec.num_agents, 2))

        def drive(state: DrivingState, drift: Array, fresh: Array) -> tuple[Controls, Array, Array]:
            """The disturbed controls, the action that is shown, and the disturbance."""
            drift = NOISE_MEMORY * drift + (1 - NOISE_MEMORY**2) ** 0.5 * fresh
            controls = tracker(self.library, state)
            speed = state.cars.speed
            return Controls.from_balanced(controls.balanced(speed) + drift, speed), self.action(state, controls), drift

        state, first = self.reset(reset_key)
        steps = (self._drive_then_sense if hardware.on_gpu() else self._drive_and_sense)(drive, state, noise)
        return Demonstration(prepend(first, steps.timestep), steps.action)

    def _drive_and_sense(self, drive: Driver, start: DrivingState, noise: Array) -> Demonstration:
        def step(carry: tuple[DrivingState, Array], fresh: Array) -> tuple[tuple[DrivingState, Array], Demonstration]:
            controls, action, drift = drive(*carry, fresh)
            state, timestep = self._observe(*self._move(carry[0], controls))
            return (state, drift), Demonstration(timestep, action)

        return jax.lax.scan(step, (start, jnp.zeros_like(noise[0])), noise)[1]

    def _drive_then_sense(self, drive: Driver, start: DrivingState, noise: Array) -> Demonstration:
        """The tracker needs no sensors, so those of all steps can be computed at once."""

        def step(carry: tuple[DrivingState, Array], fresh: Array) -> tuple[tuple[DrivingState, Array], PyTree]:
            controls, action, drift = drive(*carry, fresh)
            state, motion = self._move(carry[0], controls)
            return (state, drift), (action, state.frame, state.cars, motion)

        def sense(frame: Array, cars: Cars, motion: Motion) -> TimeStep:
            return self._observe(start._replace(frame=frame, cars=cars), motion)[1]

        action, *moves = jax.lax.scan(step, (start, jnp.zeros_like(noise[0])), noise)[1]
        return Demonstration(jax.vmap(sense)(*moves), action)

    def _detours(self, key: Array) -> Array:
        taken, side, where = jax.random.uniform(key, (3, self.spec.num_agents))
        aside = (taken < self.config.detours) * jnp.where(side < 0.5, -DETOUR, DETOUR)
        return jnp.stack([aside, POINTS * (0.25 + 0.55 * where)], -1)

    def _displaced(self, key: Array, cars: Cars) -> Cars:
        size_key, key = jax.random.split(key)
        size = self.config.start_noise * jax.random.uniform(size_key, cars.x.shape)
        ahead, left, turn, faster = size * START_DEVIATIONS * jax.random.normal(key, (4, len(size)))
        cos = jnp.cos(cars.heading)
        sin = jnp.sin(cars.heading)
        x = cars.x + ahead * cos - left * sin
        y = cars.y + ahead * sin + left * cos
        speed = jnp.maximum(cars.speed + faster * jnp.minimum(cars.speed, 1), 0)
        return Cars(x, y, wrapped(cars.heading + turn), speed, cars.yaw_rate)
