"""Driving behind the Env interface."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import TimeStep
from envs_native.capabilities import Baseline, Demonstration
from envs_native.driving import baselines, metrics
from envs_native.driving.config import DrivingConfig
from envs_native.driving.datasets import VALIDATED, SceneSplit, split_scenes
from envs_native.driving.episode import Episodes, Physics, twin
from envs_native.driving.library import Library
from envs_native.driving.practice import Practice
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import Cars, Controls

BASELINES = (baselines.stand_still, baselines.constant_velocity, baselines.straight_line, baselines.tracker)


class Driving(Episodes):
    """An episode is a whole scene. Every eligible car is controlled, and the other vehicles replay their logs."""

    Config = DrivingConfig
    sparse = True

    def __init__(self, config: DrivingConfig, physics: Physics = twin, split: SceneSplit | None = None) -> None:
        """A bridge brings its `physics`, and the scenes that have been read already."""
        self.split = split = split or split_scenes(config)
        library = Library(split.scenes)
        most_cars = library.car_counts[[*split.training, *split.validation, *split.test]].max()
        slots = min(config.max_cars, int(most_cars))
        super().__init__(config, library, physics, slots, library.frames - 1)
        about = f"scenes scored: {len(split.test):,}" if config.scenarios else ""
        self.spec = replace(self.spec, about=about, tests_on_training_data=split.tests_on_training_data)
        self._twin_practice = Practice(config, library, twin, split)

    def reset(self, key: Array) -> tuple[DrivingState, TimeStep]:
        return self.reset_scene(jax.random.choice(key, np.array(self.split.training, np.int32)))

    def reset_scene(self, scene: Array | int, idle: Array | bool = False) -> tuple[DrivingState, TimeStep]:
        """Begin the scene that is `library.names[scene]`; if `idle`, with no car."""
        library = self.library
        slots = jnp.arange(self.spec.num_agents)
        scene = jnp.asarray(scene, jnp.int32)
        used = (slots < jnp.asarray(library.car_counts)[scene]) & ~jnp.asarray(idle)
        car = jnp.where(used, jnp.asarray(library.car_starts)[scene] + slots, -1)
        first, last = library.run(car)
        cast = Cast(car, first, jnp.where(used, last, -1))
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
        return Practice(self.config, self.library, self._physics, self.split)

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

        draw_episode(self.split.scenes[int(states.scene[0])], states, Path(path), title)
