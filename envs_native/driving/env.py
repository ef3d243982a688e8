"""Driving behind the Env interface."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import TimeStep
from envs_native.capabilities import Baseline, Demonstration
from envs_native.driving import baselines, metrics
from envs_native.driving.config import DrivingConfig
from envs_native.driving.data.buckets import Buckets
from envs_native.driving.data.datasets import VALIDATED, SceneSplit, split_scenes
from envs_native.driving.episode import Episodes, Physics, twin
from envs_native.driving.library import Library
from envs_native.driving.practice import Practice
from envs_native.driving.smooth import SmoothPractice
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import Cars, Controls
from envs_native.settings import InputError

BASELINES = (baselines.stand_still, baselines.constant_velocity, baselines.straight_line, baselines.tracker)


class Driving(Episodes):
    """An episode is a whole scene. Every eligible car is controlled, and the other road users replay their logs."""

    Config = DrivingConfig
    sparse = True

    def __init__(self, config: DrivingConfig, physics: Physics = twin, split: SceneSplit | None = None) -> None:
        """A bridge brings its `physics`, and the scenes that have been read already."""
        self.split = split = split or split_scenes(config)
        buckets = Buckets(config, split)
        most_cars = max(split.scenes[at].size.cars for at in (*split.training, *split.validation, *split.test))
        super().__init__(config, buckets, physics, min(config.max_cars, most_cars), buckets.largest.frames - 1)
        about = f"scenes scored: {len(split.test):,}" if config.scenarios else ""
        self.spec = replace(self.spec, about=about, tests_on_training_data=split.tests_on_training_data)
        self._twin_practice = Practice(config.model_copy(update={"self_play": 0.0}), buckets, twin)

    def reset(self, key: Array) -> tuple[DrivingState, TimeStep]:
        bucket = self.data_stream.current
        return self._reset_to(jnp.asarray(bucket.training)[jax.random.randint(key, (), 0, bucket.training_count)])

    def reset_scene(self, scene: Array | int, idle: Array | bool = False) -> tuple[DrivingState, TimeStep]:
        """Begin the scene that is `split.scenes[scene]`; if `idle`, with no car."""
        if not self.data_stream.holds_cases:
            raise InputError(f"Only a bucket of the scenes is in memory. {self.data_stream.advice}")
        if isinstance(scene, int) and not 0 <= scene < len(self.split.scenes):
            raise InputError(f"There is no scene {scene}; they are numbered from 0 to {len(self.split.scenes) - 1}.")
        found = jnp.asarray(self.data_stream.current.numbers) == scene
        return self._reset_to(found.argmax(), idle | ~found.any())

    def _reset_to(self, scene: Array, idle: Array | bool = False) -> tuple[DrivingState, TimeStep]:
        slots = jnp.arange(self.spec.num_agents)
        scene = jnp.asarray(scene, jnp.int32)
        first_car, count = self.library.cars(scene)
        used = (slots < count) & ~jnp.asarray(idle)
        car = jnp.where(used, first_car + slots, -1)
        first, last = self.library.run(car)
        untimed = jnp.full(len(car), not self.config.deadline)
        unvaried = {"shift": jnp.zeros_like(car), "detour": jnp.zeros((len(car), 2))}
        cast = Cast(car, first, jnp.where(used, last, -1), untimed, **unvaried)
        return self._begin(scene, jnp.int32(0), cast, self._on_log(cast))

    def cases(self, testing: bool) -> int:
        return len(self.split.test) if testing else min(len(self.split.validation), VALIDATED)

    def case_digests(self, testing: bool) -> set[str]:
        return self.split.digests(testing)

    def reset_case(self, key: Array, number: Array, testing: Array) -> tuple[DrivingState, TimeStep]:
        test = jnp.array(self.split.test)[number % len(self.split.test)]
        validation = jnp.array(self.split.validation_order)[number % len(self.split.validation)]
        return self.reset_scene(jnp.where(testing, test, validation), number < 0)

    def practice(self) -> Practice:
        return Practice(self.config, self.data_stream, self._physics)

    def differentiable(self) -> SmoothPractice:
        """Always the twin."""
        return SmoothPractice(self.config, self.data_stream)

    def demonstrate(self, key: Array) -> Demonstration:
        """Always in the twin, which is fast enough to make new demonstrations throughout a run."""
        return self._twin_practice.demonstrate(key)

    def baselines(self) -> Mapping[str, Baseline]:
        def baseline(script: Callable[[Library, DrivingState], Cars | Controls]) -> Baseline:
            return lambda key, state, timestep: script(self.library, state)

        return {script.__name__: baseline(script) for script in BASELINES}

    def warnings(self, means: Mapping[str, float]) -> list[str]:
        return metrics.warnings(means)

    def render(self, states: DrivingState, path: Path, title: str = "") -> None:
        from envs_native.driving.draw import draw_episode  # matplotlib takes a second to import

        draw_episode(self.split.scenes[int(states.scene_number[0])].load(), states, Path(path), title)
