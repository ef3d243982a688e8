"""Who is around a car, and what it runs into: other road users, and red lights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving.data.vocabulary import NONE, STOP, VEHICLE
from envs_native.driving.library import Boxes, Library, Traffic
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import Cars, own_frame

MOVING = 0.5  # m/s, below which a car that is hit is not at fault
STOP_LINE = 1.75  # metres to each side of a lane's centre


class Contact(NamedTuple):
    """Of a car with the road user that is nearest to it."""

    overlaps: Array
    from_behind: Array  # the other's centre is behind the car's rear
    with_person: Array  # it overlaps any pedestrian or cyclist


def replayed(library: Library, state: DrivingState) -> tuple[Traffic, Array]:
    """The road users that follow their logs now, and the numbers of their tracks."""
    logged, car, track = library.traffic(state.scene, state.frame)
    controlled = ((state.cast.car[:, None] == car) & (car >= 0)).any(0)
    return logged._replace(real=logged.real & ~controlled), track


def everybody(library: Library, state: DrivingState) -> Traffic:
    """The slots' cars, and then the replayed road users."""
    cars = state.cars
    boxes = Boxes(cars.x, cars.y, cars.heading, *library.size(state.cast.car))
    velocity = cars.speed * jnp.cos(cars.heading), cars.speed * jnp.sin(cars.heading)
    driven = Traffic(boxes, *velocity, jnp.full_like(cars.x, VEHICLE), state.present)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), driven, replayed(library, state)[0])


def clearances(own: Boxes, ahead: Array, left: Array, cos: Array, sin: Array, others: Boxes) -> tuple[Array, Array]:
    """The gaps between two boxes along their lengths, and along their widths. They overlap if neither is above 0.

    The `others` lie `ahead` and `left` of the car, and are turned from it by an angle of this `cos` and `sin`.
    """
    along = jnp.abs(cos)
    across = jnp.abs(sin)
    lengthwise = jnp.maximum(
        jnp.abs(ahead) - (own.length + others.length * along + others.width * across) / 2,
        jnp.abs(ahead * cos + left * sin) - (others.length + own.length * along + own.width * across) / 2,
    )
    sideways = jnp.maximum(
        jnp.abs(left) - (own.width + others.length * across + others.width * along) / 2,
        jnp.abs(left * cos - ahead * sin) - (others.width + own.length * across + own.width * along) / 2,
    )
    return lengthwise, sideways


def contact(own: Boxes, others: Traffic) -> Contact:
    boxes = others.boxes
    ahead, left = own_frame(boxes.x - own.x, boxes.y - own.y, own.heading)
    turned = own_frame(jnp.cos(boxes.heading), jnp.sin(boxes.heading), own.heading)
    gap = jnp.where(others.real, jnp.maximum(*clearances(own, ahead, left, *turned, boxes)), jnp.inf)
    from_behind = ((gap <= gap.min()) & (ahead < -own.length / 2)).any()
    return Contact(gap.min() < 0, from_behind, ((gap < 0) & (others.kind != VEHICLE)).any())


def runs_red(library: Library, state: DrivingState, before: Cars) -> Array:
    """[slots] A car's centre has just crossed a stop line. Where lanes share one, all of their lights are red."""
    x, y, heading, light = library.lit_stops(state.scene, state.frame)
    cars = state.cars
    past, aside = own_frame(cars.x[:, None] - x, cars.y[:, None] - y, heading)
    was_past = own_frame(before.x[:, None] - x, before.y[:, None] - y, heading)[0]
    its_way = jnp.cos(cars.heading[:, None] - heading) > 0.7
    crossed = its_way & (was_past <= 0) & (past > 0) & (jnp.abs(aside) < STOP_LINE)
    at_it = its_way & (jnp.abs(past) < 5) & (jnp.abs(aside) < STOP_LINE)
    return (crossed & (light == STOP)).any(-1) & ~(at_it & (light != STOP) & (light != NONE)).any(-1)
