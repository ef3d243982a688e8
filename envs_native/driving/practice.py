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
from envs_native.driving.data.buckets import Buckets
from envs_native.driving.episode import Episodes, Motion, Physics
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import Cars, Controls, wrapped
from envs_native.trees import prepend

LEAST_STEPS = 10  # that a car's log must have left, for the car to be chosen
FROM_THE_START = 0.2  # share of episodes that begin where a car's log does
START_DEVIATIONS = np.array([[1.0], [0.5], [0.05], [0.5]], np.float32)  # ahead, left, heading, speed
NOISE_MEMORY = 0.8  # the correlation of the expert's noise, from one step to the next

import os, json
X = json.loads(os.environ.get('X','{}'))
Runs = tuple[Array, Array, Array]  # [slots] each car or -1, its first frame and its last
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
        scene = jnp.asarray(bucket.car_scenes)[lead]
        first, last = self.library.run(lead)
        frame = first + (when * (early > X.get("start",FROM_THE_START)) * (last - LEAST_STEPS - first + 1)).astype(jnp.int32)
        choose = self._clip if config.practice_cast == "clip" else self._scattered
        car, first, last = choose(cast_key, goal_key, scene, frame, lead)
        hidden_share = config.hidden_deadlines if config.deadline else 1.0
        untimed = jax.random.uniform(jax.random.fold_in(goal_key, 1)) < hidden_share
        cast = Cast(car, first, jnp.where(car < 0, -1, last), jnp.full(len(car), untimed))
        hand = jnp.where(config.mirror & (side < 0.5), -1, 1)
        return self._begin(scene, frame, cast, self._displaced(start_key, self._on_log(cast)), hand)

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

    def _scattered(self, key: Array, goal_key: Array, scene: Array, frame: Array, lead: Array) -> Runs:
        """`lead`, and any other cars that are on the road then. Each may have an earlier goal of its own."""
        slots = self.spec.num_agents
        cars, real = self._cars_of(scene)
        first, last = self.library.run(cars)
        able = real & (first <= frame) & (frame + LEAST_STEPS <= last)
        priority = jnp.where(able, jax.random.uniform(key, cars.shape) + (cars == lead), -1)
        priority, chosen = jax.lax.top_k(priority, slots)
        shortened, where = jax.random.uniform(goal_key, (2, slots))
        last = last[chosen]
        last -= ((shortened < self.config.random_goals) * where * (last - frame - LEAST_STEPS)).astype(jnp.int32)
        return jnp.where(priority < 0, -1, cars[chosen]), jnp.full(slots, frame), last

    def _clip(self, key: Array, goal_key: Array, scene: Array, frame: Array, lead: Array) -> Runs:
        """`lead`, and the cars that come nearest to it, whenever they enter. The scene may end early for all."""
        library = self.library
        shortened, where = jax.random.uniform(goal_key, (2,))
        lead_last = library.run(lead)[1]
        cut = lead_last - (where**2 * (lead_last - frame - LEAST_STEPS)).astype(jnp.int32)
        end = jnp.where(shortened < self.config.random_goals, cut, library.frames)
        cars, real = self._cars_of(scene)
        first, last = library.run(cars)
        first = jnp.maximum(first, frame)
        last = jnp.minimum(last, end)
        able = real & (first + LEAST_STEPS <= last) & (first < frame + self.spec.max_steps)
        moments = (first + jnp.linspace(0, 1, 5)[:, None] * (last - first)).astype(jnp.int32)
        theirs = library.logged(cars, moments)
        leads = library.logged(lead, moments)
        distance = jnp.hypot(theirs.x - leads.x, theirs.y - leads.y).mean(0)
        remoteness = distance * jax.random.uniform(key, cars.shape, minval=0.5) / (last - first).clip(1)
        priority, chosen = jax.lax.top_k(jnp.where(able, -remoteness, -jnp.inf), self.spec.num_agents)
        return jnp.where(priority > -jnp.inf, cars[chosen], -1), first[chosen], last[chosen]

    def _cars_of(self, scene: Array) -> tuple[Array, Array]:
        """Numbers in the library, and which of them are this scene's."""
        places = jnp.arange(max(self.spec.num_agents, self.library.largest.cars))
        first, count = self.library.cars(scene)
        return first + places, places < count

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
