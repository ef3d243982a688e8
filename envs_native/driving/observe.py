"""The observation of both simulators: the original's 108 numbers, and features in the car's frame made from them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving import sensors
from envs_native.driving.library import Boxes, Library
from envs_native.driving.occupied import map_occupied
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import DT, own_frame

ORIGINAL_SCALE = (100.0, 100.0, 10.0, 10.0, 3.0, *[1.0] * 100, 3.0, 100.0, 100.0)
LOCAL_FEATURES = 118
VEHICLE_RAY_GAIN = 0.5
SIDE_RAY_GAIN = 1.0


class Sensed(NamedTuple):
    """Every leaf is [slots, ...]."""

    numbers: Array  # [108]
    colliding: Array
    offroad: Array


class _Surroundings(NamedTuple):
    scene: Array
    frame: Array
    hand: Array
    vehicles: Boxes
    real: Array  # which of those entries are vehicles


def sense(library: Library, state: DrivingState, sparse: bool = False) -> Sensed:
    """Where the cars are `sparse` among the slots, what an absent one senses is meaningless."""
    cars = state.cars
    cast = state.cast
    hand = state.hand
    own = Boxes(cars.x, cars.y, cars.heading, *library.size(cast.car))
    logged, which, real = library.traffic(state.scene, state.frame)
    # A controlled car is in its frame's log too, so it takes the place of its logged self.
    same = (cast.car[:, None] == which) & (which >= 0)
    driven = same.any(0)
    slot = same.argmax(0)
    others = logged._replace(
        x=jnp.where(driven, own.x[slot], logged.x),
        y=jnp.where(driven, own.y[slot], logged.y),
        heading=jnp.where(driven, own.heading[slot], logged.heading),
    )
    real = real & (~driven | state.present[slot])
    around = _Surroundings(state.scene, state.frame, hand, others, real)
    one = partial(_sense_one, library)
    if sparse:
        *rays, light, colliding, offroad = map_occupied(one, around, (own, same), state.present)
    else:
        *rays, light, colliding, offroad = jax.vmap(one, (None, 0))(around, (own, same))
    goal = library.logged(cast.car, cast.last)
    heading = hand * cars.heading
    motion = [cars.x, hand * cars.y, cars.speed * jnp.cos(heading), cars.speed * jnp.sin(heading), heading]
    numbers = jnp.concatenate([jnp.stack(motion, -1), *rays, jnp.stack([light, goal.x, hand * goal.y], -1)], -1)
    return Sensed(numbers, colliding, offroad)


def _sense_one(library: Library, around: _Surroundings, car: tuple[Boxes, Array]) -> tuple[Array, ...]:
    """`car` is its box, and a mask that marks it among the vehicles."""
    box, itself = car
    scene = around.scene
    vehicles, colliding = sensors.sense_vehicles(box, around.hand, around.vehicles, around.real & ~itself)
    solid, any_line = sensors.sense_lines(box, around.hand, *library.lines.near(scene, box.x, box.y))
    offroad, light = sensors.sense_lane(box, *library.lanes.near(scene, box.x, box.y))
    return vehicles, solid, any_line, library.light(scene, light, around.frame), colliding, offroad


def local_features(numbers: Array, yaw_rate: Array, steps_left: Array) -> Array:
    """From `numbers` [cars, 108], the turn since the last observation and the time to the goal. No world coordinate."""
    speed = jnp.hypot(numbers[:, 2], numbers[:, 3])
    seconds = steps_left * DT
    ahead, left = own_frame(numbers[:, 106] - numbers[:, 0], numbers[:, 107] - numbers[:, 1], numbers[:, 4])
    distance = jnp.hypot(ahead, left)
    way = ahead + 0.8 * left**2 / (distance + 1)  # a goal to the side is further off by road
    surplus = (way - speed * seconds) / (seconds + 0.5)  # the mean speed that is needed, less the present one
    own = [
        speed / 10,
        1 / (1 + speed),
        2 * yaw_rate,
        ahead / 50,
        left / 20,
        jnp.tanh(left / 3),
        3 * left / (distance + 5),
        jnp.log1p(distance) / 2 - 1.5,
        seconds / 10,
        1 / (1 + seconds),
        jnp.clip(way / (seconds + 0.5) / 10, -3, 3),
        jnp.clip(surplus / 3, -3, 3),
        jnp.clip(2 * surplus / (seconds + 0.5), -3, 3),  # the even acceleration that would arrive on time
        jnp.tanh(2 * left * (speed**2 + 10) / (distance**2 + 10)),  # across, on an arc to the goal
        jnp.tanh(10 * left / (distance + 5)),
        *(numbers[:, 105] == state for state in (1, 2, 3)),
    ]
    rays = VEHICLE_RAY_GAIN * (1 - numbers[:, 5:85]), SIDE_RAY_GAIN * (1 - numbers[:, 85:105])
    return jnp.concatenate([jnp.stack(own, -1), *rays], -1)
