"""The rules of an episode, for any choice of controlled cars and any physics."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Box, EnvSpec, Observation, TimeStep
from envs_native.driving import contacts, metrics, observe, ray_view, route_view, vehicle
from envs_native.driving.config import DrivingConfig
from envs_native.driving.data.buckets import Buckets
from envs_native.driving.library import Library
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import DT, Cars, Controls
from envs_native.trees import select

Physics = Callable[[DrivingState, Controls], tuple[Cars, Array, Array | bool]]
"""The cars one step later, the simulator's id for the episode, and which cars touched another during the step."""

OFFROAD_EVERY = 5  # steps between the checks that count for the off-road rate
GOAL_RADIUS = 2.0
FLAGS = ("colliding", "collided", "strayed", "at_fault", "struck_person", "ran_red", "arrived")


class Motion(NamedTuple):
    """What a step did. Every leaf is [slots]."""

    moved: Array
    before: Cars
    bumped: Array | bool = False  # it touched another body in the simulator

    def yaw_rate(self, after: Cars) -> Array:
        return vehicle.wrapped(after.heading - self.before.heading) / DT


def twin(state: DrivingState, controls: Controls) -> tuple[Cars, Array, bool]:
    return vehicle.advance(state.cars, controls), state.ticket, False


class Episodes:
    """An Env without `reset`. A subclass adds it, and there picks a scene and the controlled cars."""

    sparse = False
    """Most slots are empty most of the time."""
    keeps_track = True
    """The state holds where the cars have driven, for the metrics."""

    def __init__(self, config: DrivingConfig, buckets: Buckets, physics: Physics, slots: int, steps: int) -> None:
        self.config = config
        self.data_stream = buckets
        self._physics = physics
        self.spec = EnvSpec(
            num_agents=slots,
            features=(observe.FEATURES[config.observation],),
            action=Box(2),
            max_steps=steps,
            min_steps=max(1, steps // 2),
            feature_scale=ray_view.ORIGINAL_SCALE if config.observation == "original" else None,
            entities=(route_view.NEIGHBOURS,) if config.observation == "route" else (),
            score="ade",
            lower_is_better=metrics.LOWER_IS_BETTER,
            headline=("ade", "collision_rate", "offroad_rate", "mean_speed", "fde"),
            simulator="twin" if physics is twin else config.simulator,
            anonymous=True,
            expert=True,
            differentiable=config.observation == "route",
        )

    @property
    def library(self) -> Library:
        return self.data_stream.current.library

    def step(self, key: Array, state: DrivingState, action: Array | Controls | Cars) -> tuple[DrivingState, TimeStep]:
        """In place of an action, a baseline may give the Controls themselves, or the Cars as they are to be next."""
        return self._observe(*self._move(state, action))

    def metrics(self, state: DrivingState) -> dict[str, Array]:
        return metrics.episode_sums(self.library, state)

    def pool_metrics(self, played: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return metrics.pool(played)

    def controls(self, state: DrivingState, action: Array) -> Controls:
        """What an `action` [slots, 2] does in the world. It is clipped, and NaN counts as 0."""
        action = jnp.nan_to_num(jnp.asarray(action, float))
        action = jnp.clip(action, -1, 1).at[:, 0].multiply(state.hand)
        if self.config.action == "balanced":
            pace = jnp.exp(state.haste)
            return Controls.from_balanced(action.at[:, 1].divide(pace**2), pace * state.cars.speed)
        return Controls(action[:, 0], action[:, 1])

    def action(self, state: DrivingState, controls: Controls) -> Array:
        """The action that comes nearest to `controls`."""
        action = jnp.stack(controls, -1)
        if self.config.action == "balanced":
            pace = jnp.exp(state.haste)
            action = controls.balanced(pace * state.cars.speed).at[:, 1].multiply(pace**2).clip(-1, 1)
        return action.at[:, 0].multiply(state.hand)

    def _move(self, state: DrivingState, action: Array | Controls | Cars) -> tuple[DrivingState, Motion]:
        """A step up to its sensing: the arguments of `_observe`."""
        bumped: Array | bool = False
        if isinstance(action, Cars):
            moved = action
            ticket = state.ticket
        else:
            controls = action if isinstance(action, Controls) else self.controls(state, action)
            moved, ticket, bumped = self._physics(state, controls)
        moving = state.acting & ~state.done
        cars = select(moving, moved, state.cars)
        after = state._replace(frame=state.frame + ~state.done, cars=cars, ticket=ticket)
        return after, Motion(moving, state.cars, bumped)

    def _on_log(self, cast: Cast) -> Cars:
        return Cars(*self.library.logged(cast.car, cast.first + cast.shift), jnp.zeros(len(cast.car)))

    def _begin(
        self, scene: Array, frame: Array, cast: Cast, cars: Cars, hand: Array | int = 1, haste: Array | float = 0.0
    ) -> tuple[DrivingState, TimeStep]:
        nobody = jnp.zeros(len(cast.car), bool)
        state = DrivingState(
            scene=scene,
            frame=frame,
            end=frame + self.spec.max_steps,
            hand=jnp.asarray(hand, float),
            haste=jnp.asarray(haste, float),
            cast=cast,
            cars=cars,
            track=jnp.zeros((2, len(cast.car), self.library.frames * self.keeps_track)),
            ticket=jnp.zeros(2, jnp.uint32),
            scene_number=jnp.asarray(self.data_stream.current.numbers)[scene],
            **dict.fromkeys(FLAGS, nobody),
        )
        return self._observe(state, Motion(nobody, cars))

    def _observe(self, state: DrivingState, motion: Motion) -> tuple[DrivingState, TimeStep]:
        config = self.config
        library = self.library
        cast = state.cast
        cars = state.cars
        moved = motion.moved
        features, contact, offroad = observe.sense(
            library, state, motion.yaw_rate(cars), config.observation, self.sparse
        )
        colliding = (contact.overlaps | motion.bumped) & moved
        begins = colliding & ~state.colliding & (state.frame > cast.first + 1)  # a car may appear on top of another
        at_fault = begins & ~contact.from_behind & (motion.before.speed > contacts.MOVING)
        offroad = offroad & moved
        goal = library.logged(cast.car, cast.last)
        now = jnp.arange(library.frames) == state.frame
        state = state._replace(
            track=jnp.where(now, jnp.stack(cars[:2])[..., None], state.track),
            colliding=colliding,
            collided=state.collided | colliding,
            strayed=state.strayed | (offroad & ((state.frame - cast.first) % OFFROAD_EVERY == 0)),
            at_fault=state.at_fault | at_fault,
            struck_person=state.struck_person | (moved & contact.with_person),
            ran_red=state.ran_red | (moved & contacts.runs_red(library, state, motion.before)),
            arrived=state.arrived | (moved & (jnp.hypot(cars.x - goal.x, cars.y - goal.y) < GOAL_RADIUS)),
        )
        reward = 0.0 - config.collision_penalty * colliding - config.offroad_penalty * offroad
        return state, timestep_of(state, features, reward)


def timestep_of(state: DrivingState, features: Array, reward: Array) -> TimeStep:
    obs = Observation(jnp.where(state.present[:, None], features, 0.0))
    terminated = state.frame >= state.cast.last
    return TimeStep(obs, reward, state.present, state.acting, terminated, state.done & ~terminated.all())
