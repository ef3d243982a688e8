"""The rules of an episode, for any choice of controlled cars and any physics."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Box, EnvSpec, Observation, TimeStep
from envs_native.driving import metrics, observe, vehicle
from envs_native.driving.config import DrivingConfig
from envs_native.driving.library import Library
from envs_native.driving.state import Cast, DrivingState
from envs_native.driving.vehicle import DT, Cars, Controls
from envs_native.trees import select

Physics = Callable[[DrivingState, Controls], tuple[Cars, Array, Array | bool]]
"""The cars one step later, the simulator's id for the episode, and which cars touched another during the step."""

OFFROAD_EVERY = 5  # steps between the checks that count for the off-road rate


def twin(state: DrivingState, controls: Controls) -> tuple[Cars, Array, bool]:
    return vehicle.advance(state.cars, controls), state.ticket, False


class Episodes:
    """An Env without `reset`. A subclass adds it, and there picks a scene and the controlled cars."""

    sparse = False
    """Most slots are empty most of the time."""

    def __init__(self, config: DrivingConfig, library: Library, physics: Physics, slots: int, steps: int) -> None:
        self.config = config
        self.library = library
        self._physics = physics
        local = config.observation == "local"
        self.spec = EnvSpec(
            num_agents=slots,
            features=(observe.LOCAL_FEATURES if local else len(observe.ORIGINAL_SCALE),),
            action=Box(2),
            max_steps=steps,
            min_steps=max(1, steps // 2),
            feature_scale=None if local else observe.ORIGINAL_SCALE,
            score="ade",
            lower_is_better=metrics.LOWER_IS_BETTER,
            headline=("ade", "collision_rate", "offroad_rate", "mean_speed", "fde"),
            simulator="twin" if physics is twin else config.simulator,
            anonymous=True,
            expert=True,
        )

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
            return Controls.from_balanced(action, state.cars.speed)
        return Controls(action[:, 0], action[:, 1])

    def action(self, state: DrivingState, controls: Controls) -> Array:
        """The action that comes nearest to `controls`."""
        balanced = self.config.action == "balanced"
        action = controls.balanced(state.cars.speed) if balanced else jnp.stack(controls, -1)
        return action.at[:, 0].multiply(state.hand)

    def _move(
        self, state: DrivingState, action: Array | Controls | Cars
    ) -> tuple[DrivingState, Array, Array, Array | bool]:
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
        yaw_rate = vehicle.wrapped(cars.heading - state.cars.heading) / DT
        return after, moving, yaw_rate, bumped

    def _on_log(self, cast: Cast) -> Cars:
        return Cars(*self.library.logged(cast.car, cast.first), jnp.zeros(len(cast.car)))

    def _begin(
        self, scene: Array, frame: Array, cast: Cast, cars: Cars, hand: Array | int = 1
    ) -> tuple[DrivingState, TimeStep]:
        nobody = jnp.zeros(len(cast.car), bool)
        track = jnp.zeros((2, len(cast.car), self.library.frames))
        end = frame + self.spec.max_steps
        hand = jnp.asarray(hand, float)
        ticket = jnp.zeros(2, jnp.uint32)
        state = DrivingState(scene, frame, end, hand, cast, cars, track, nobody, nobody, nobody, ticket)
        return self._observe(state, nobody, cars.yaw_rate)

    def _observe(
        self, state: DrivingState, moved: Array, yaw_rate: Array, bumped: Array | bool = False
    ) -> tuple[DrivingState, TimeStep]:
        config = self.config
        cast = state.cast
        present = state.present
        features, colliding, offroad = observe.sense(self.library, state, self.sparse)
        if config.observation == "local":
            features = observe.local_features(features, state.hand * yaw_rate, jnp.maximum(cast.last - state.frame, 0))
        colliding = (colliding | bumped) & moved
        offroad = offroad & moved
        now = jnp.arange(self.library.frames) == state.frame
        state = state._replace(
            track=jnp.where(now, jnp.stack(state.cars[:2])[..., None], state.track),
            colliding=colliding,
            collided=state.collided | colliding,
            strayed=state.strayed | (offroad & ((state.frame - cast.first) % OFFROAD_EVERY == 0)),
        )
        reward = 0.0 - config.collision_penalty * colliding - config.offroad_penalty * offroad
        obs = Observation(jnp.where(present[:, None], features, 0.0))
        terminated = state.frame >= cast.last
        return state, TimeStep(obs, reward, present, state.acting, terminated, state.done & ~terminated.all())
