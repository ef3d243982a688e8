"""The `original` observation of 108 numbers, and the `local` one: features in the car's frame, made from those."""

import jax.numpy as jnp
from jax import Array

from envs_native.driving import sensors
from envs_native.driving.library import Library
from envs_native.driving.state import Ego, Moment
from envs_native.driving.vehicle import own_frame

ORIGINAL_SCALE = (100.0, 100.0, 10.0, 10.0, 3.0, *[1.0] * 100, 3.0, 100.0, 100.0)
LOCAL_FEATURES = 118
VEHICLE_RAY_GAIN = 0.5
SIDE_RAY_GAIN = 1.0


def original_numbers(library: Library, moment: Moment, ego: Ego, visible: Array, light: Array) -> Array:
    """Of one car, whose lane has the light of this number."""
    box = ego.box
    hand = moment.hand
    rays = sensors.sense_vehicles(box, hand, moment.traffic.boxes, visible)
    solid, any_line = sensors.sense_lines(box, hand, *library.lines.near(moment.scene, box.x, box.y))
    heading = hand * box.heading
    motion = [box.x, hand * box.y, ego.speed * jnp.cos(heading), ego.speed * jnp.sin(heading), heading]
    rest = [library.light(moment.scene, light, ego.frame), ego.goal_x, hand * ego.goal_y]
    return jnp.concatenate([jnp.stack(motion), rays, solid, any_line, jnp.stack(rest)])


def local_features(numbers: Array, yaw_rate: Array, seconds: Array) -> Array:
    """From `numbers` [cars, 108], the turn since the last observation and the time to the goal. No world coordinate."""
    speed = jnp.hypot(numbers[:, 2], numbers[:, 3])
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
