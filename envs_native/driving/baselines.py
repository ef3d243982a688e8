"""The tracker, which drives a car along its log, and three scripted paths that need no vehicle."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving.library import Library
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import DT, MAX_WHEEL_ANGLE, REAR, WHEELBASE, Cars, Controls, own_frame

PREVIEW_STEPS = 5
POSITION_GAIN = 2.0
LOOK_SECONDS = 0.5
LEAST_LOOK = 3.0


def tracker(library: Library, state: DrivingState) -> Controls:
    """Pure pursuit of the log, and a speed that keeps to its timetable."""

    def one(car: Array, now: Cars) -> Controls:
        last = library.run(car)[1]
        due = library.logged(car, state.frame)
        soon = library.logged(car, state.frame + PREVIEW_STEPS)
        end = library.logged(car, last)
        behind = own_frame(due.x - now.x, due.y - now.y, now.heading)[0]
        acceleration = (soon.speed - now.speed) / (PREVIEW_STEPS * DT) + POSITION_GAIN * behind

        look = jnp.maximum(LEAST_LOOK, LOOK_SECONDS * now.speed)
        later = jnp.arange(library.frames)
        x, y = library.path_from(car, state.frame + 1)
        x, y = own_frame(x - now.x, y - now.y, now.heading)
        far_enough = (x > 0) & (x**2 + y**2 >= look**2)
        frame = state.frame + 1 + jnp.where(far_enough, later, library.frames).min()
        target = library.logged(car, frame)
        beyond = jnp.where(frame > last, look, 0.0)
        x = target.x + beyond * jnp.cos(end.heading)
        y = target.y + beyond * jnp.sin(end.heading)
        x, y = own_frame(x - now.x, y - now.y, now.heading)
        wheel = jnp.arctan(2 * WHEELBASE * y / jnp.maximum(x**2 + y**2 + 2 * REAR * x, 1))
        return Controls.accelerating(wheel / MAX_WHEEL_ANGLE, acceleration)

    return jax.vmap(one)(state.cast.car, state.cars)


def stand_still(library: Library, state: DrivingState) -> Cars:
    return state.cars._replace(speed=jnp.zeros_like(state.cars.speed))


def constant_velocity(library: Library, state: DrivingState) -> Cars:
    """Keep the logged velocity of the first frame."""
    cast = state.cast
    start = library.logged(cast.car, cast.first)
    later = library.logged(cast.car, cast.first + 2)
    return _moved(state.cars, (later.x - start.x) / 2, (later.y - start.y) / 2, state.cars.heading)


def straight_line(library: Library, state: DrivingState) -> Cars:
    """Go straight to the goal at an even speed."""
    cast = state.cast
    start = library.logged(cast.car, cast.first)
    goal = library.logged(cast.car, cast.last)
    steps = jnp.maximum(cast.last - cast.first, 1)
    dx = (goal.x - start.x) / steps
    dy = (goal.y - start.y) / steps
    return _moved(state.cars, dx, dy, jnp.arctan2(dy, dx))


def _moved(cars: Cars, dx: Array, dy: Array, heading: Array) -> Cars:
    return Cars(cars.x + dx, cars.y + dy, heading, jnp.hypot(dx, dy) / DT, cars.yaw_rate)
