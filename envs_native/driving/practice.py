"""Short, varied episodes to learn from, and the expert's demonstrations in them.

A whole scene leaves most slots empty most of the time, and a few scenes are soon memorised. So a practice
episode takes a few cars from a random frame, and mirrors them, moves their starts and shortens their journeys.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.api import PyTree, TimeStep
from envs_native.capabilities import Demonstration
from envs_native.driving.baselines import tracker
from envs_native.driving.config import DrivingConfig
from envs_native.driving.datasets import SceneSplit
from envs_native.driving.episode import Episodes, Physics
from envs_native.driving.library import Library
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import Cars, Controls, wrapped
from envs_native.trees import prepend

LEAST_STEPS = 10  # that a car's log must have left, for the car to be chosen
FROM_THE_START = 0.2  # share of episodes that begin where a car's log does
START_DEVIATIONS = np.array([[1.0], [0.5], [0.05], [0.5]], np.float32)  # ahead, left, heading, speed
NOISE_MEMORY = 0.8  # the correlation of the expert's noise, from one step to the next

Driver = Callable[[DrivingState, Array, Array], tuple[Controls, Array, Array]]


class Practice(Episodes):
    def __init__(self, config: DrivingConfig, library: Library, physics: Physics, split: SceneSplit) -> None:
        super().__init__(config, library, physics, config.practice_cars, config.practice_steps)
        self._scene_of = np.repeat(np.arange(len(library.names), dtype=np.int32), library.car_counts)
        steps = library.runs[1] - library.runs[0]
        probabilities = np.zeros(len(self._scene_of))
        extra = config.synthetic_share if split.extra else 0.0
        for scenes, share in ((split.training, 1 - extra), (split.extra, extra)):
            own = steps * np.isin(self._scene_of, scenes)
            probabilities += share * own / max(own.sum(), 1)
        self._leads = np.flatnonzero(probabilities).astype(np.int32)
        self._bounds = probabilities[self._leads].cumsum()[:-1].astype(np.float32)

    def reset(self, key: Array) -> tuple[DrivingState, TimeStep]:
        config = self.config
        library = self.library
        slots = self.spec.num_agents
        choice_key, company_key, goal_key, start_key = jax.random.split(key, 4)
        which, early, when, side = jax.random.uniform(choice_key, (4,))
        lead = jnp.asarray(self._leads)[(which >= self._bounds).sum()]
        scene = jnp.asarray(self._scene_of)[lead]
        first, last = library.run(lead)
        frame = first + (when * (early > FROM_THE_START) * (last - LEAST_STEPS - first + 1)).astype(jnp.int32)

        car = self._choose_cars(company_key, scene, frame, lead)
        shortened, where = jax.random.uniform(goal_key, (2, slots))
        last = library.run(car)[1]
        last -= ((shortened < config.random_goals) * where * (last - frame - LEAST_STEPS)).astype(jnp.int32)
        cast = Cast(car, jnp.full(slots, frame), jnp.where(car < 0, -1, last))
        hand = jnp.where(config.mirror & (side < 0.5), -1, 1)
        cars = self._displaced(start_key, self._on_log(cast))
        return self._begin(scene, frame, cast, cars, hand)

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
            state, *motion = self._move(carry[0], controls)
            return (state, drift), (action, state.frame, state.cars, motion)

        def sense(frame: Array, cars: Cars, motion: list[Array]) -> TimeStep:
            return self._observe(start._replace(frame=frame, cars=cars), *motion)[1]

        action, *moves = jax.lax.scan(step, (start, jnp.zeros_like(noise[0])), noise)[1]
        return Demonstration(jax.vmap(sense)(*moves), action)

    def _choose_cars(self, key: Array, scene: Array, frame: Array, lead: Array) -> Array:
        """`lead`, and other cars that are on the road then; -1 where there are too few."""
        library = self.library
        slots = self.spec.num_agents
        places = jnp.arange(max(slots, library.car_counts.max()))
        cars = jnp.asarray(library.car_starts)[scene] + places
        first, last = library.run(cars)
        able = (places < jnp.asarray(library.car_counts)[scene]) & (first <= frame) & (frame + LEAST_STEPS <= last)
        priority = jnp.where(able, jax.random.uniform(key, cars.shape) + (cars == lead), -1)
        priority, chosen = jax.lax.top_k(priority, slots)
        return jnp.where(priority < 0, -1, cars[chosen])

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
