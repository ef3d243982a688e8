"""The twin of MetaDrive's vehicle: a bicycle with a lagging yaw rate, limited grip and drag in corners."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

DT = 0.1
WHEELBASE = 2.469
REAR = 1.4166  # from the centre to the rear axle
MAX_WHEEL_ANGLE = 0.6981
THROTTLE = 2.909  # m/s² at full pedal, as is BRAKE, until the tyres slip
BRAKE = 27.27
GRIP = 9.0
COASTING = -0.36
TOP_SPEED = 22.2
BALANCED_ACCELERATION = 5.0
BALANCED_SPEED = 4.7  # at this speed, balanced steering reaches half of the lock
STANDING_SLOPE = 0.8


class Cars(NamedTuple):
    """Every leaf is [cars]."""

    x: Array
    y: Array
    heading: Array
    speed: Array
    yaw_rate: Array


class Controls(NamedTuple):
    """MetaDrive's action, each part from -1 to 1."""

    steering: Array  # positive to the left
    pedal: Array  # throttle, or below zero the brake

    @classmethod
    def accelerating(cls, steering: Array, acceleration: Array) -> Self:
        pedal = acceleration / jnp.where(acceleration > 0, THROTTLE, BRAKE)
        return cls(jnp.clip(steering, -1, 1), jnp.clip(pedal, -1, 1))

    @classmethod
    def from_balanced(cls, action: Array, speed: Array) -> Self:
        """Noise in a balanced `action` [cars, 2] brakes no harder than it speeds up, and does not spin a fast car."""
        return cls.accelerating(action[:, 0] * _lock(speed), action[:, 1] * BALANCED_ACCELERATION)

    def balanced(self, speed: Array) -> Array:
        acceleration = self.pedal * jnp.where(self.pedal > 0, THROTTLE, BRAKE)
        return jnp.clip(jnp.stack([self.steering / _lock(speed), acceleration / BALANCED_ACCELERATION], -1), -1, 1)


def _lock(speed: Array) -> Array:
    return 1 / (1 + (speed / BALANCED_SPEED) ** 2)


def steering_for(wheel_angle: Array, speed: Array) -> Array:
    """The balanced steering that turns the wheels so far."""
    return wheel_angle / MAX_WHEEL_ANGLE / _lock(speed)


def wrapped(angle: Array) -> Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


def own_frame(dx: Array, dy: Array, heading: Array) -> tuple[Array, Array]:
    """An offset as (ahead, to the left)."""
    cos = jnp.cos(heading)
    sin = jnp.sin(heading)
    return dx * cos + dy * sin, dy * cos - dx * sin


@jax.custom_jvp
def _forwards(speed: Array) -> Array:
    """A car does not reverse. Some gradient passes a standing one's brake, or it would never learn to start."""
    return jnp.maximum(speed, 0.0)


_forwards.defjvps(lambda change, _, speed: jnp.where(speed > 0, 1.0, STANDING_SLOPE) * change)


def advance(cars: Cars, controls: Controls) -> Cars:
    """One step. Cars pass through each other."""
    pedal = controls.pedal
    driven = jnp.where((pedal > 0) & (cars.speed < TOP_SPEED), THROTTLE * pedal, COASTING)
    acceleration = jnp.where(pedal < 0, jnp.maximum(BRAKE * pedal, -GRIP), driven)
    speed = _forwards(cars.speed + DT * (acceleration - 0.2 * cars.speed * cars.yaw_rate**2))
    mean_speed = (cars.speed + speed) / 2
    divisor = jnp.maximum(mean_speed, 0.1)
    slope = REAR / WHEELBASE * jnp.tan(MAX_WHEEL_ANGLE * controls.steering)
    steady = jnp.clip(0.98 * mean_speed * slope / jnp.sqrt(1 + slope**2) / REAR, -GRIP / divisor, GRIP / divisor)
    yaw_rate = (cars.yaw_rate + steady) / 2
    mean_yaw_rate = (cars.yaw_rate + yaw_rate) / 2
    course = cars.heading + mean_yaw_rate * DT / 2 + jnp.arcsin(jnp.clip(REAR * mean_yaw_rate / divisor, -0.5, 0.5))
    x = cars.x + mean_speed * DT * jnp.cos(course)
    y = cars.y + mean_speed * DT * jnp.sin(course)
    return Cars(x, y, wrapped(cars.heading + mean_yaw_rate * DT), speed, yaw_rate)
