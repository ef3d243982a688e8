"""The road users that a car attends to: which they are, and their features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving.contacts import clearances
from envs_native.driving.data.vocabulary import VEHICLE
from envs_native.driving.library import Boxes, Traffic
from envs_native.driving.nearest import smallest
from envs_native.driving.route import OnRoute
from envs_native.driving.state import Ego
from envs_native.driving.vehicle import own_frame

COUNT = 8
FEATURES = 20
SIGHT = 70.0  # metres


class Relative(NamedTuple):
    """Each neighbour [COUNT] as the car sees it."""

    seen: Array
    ahead: Array  # in the car's frame, as are the next five
    left: Array
    cos: Array
    sin: Array
    lengthwise: Array  # `contacts.clearances`
    sideways: Array
    along: Array  # from the car, along its route
    aside: Array  # from the route
    onward: Array  # velocity along the route
    across: Array
    long: Array  # the distance along the route at which the two touch
    wide: Array
    person: Array


def choose(ego: Ego, traffic: Traffic) -> Traffic:
    """Those that matter most: nearness counts for more across the car's way than along it, and less for the parked."""
    own = ego.box
    ahead, left = own_frame(traffic.boxes.x - own.x, traffic.boxes.y - own.y, own.heading)
    approach = jnp.maximum(-jnp.sign(left) * own_frame(traffic.vx, traffic.vy, own.heading)[1], 0)
    soon = jnp.maximum(jnp.abs(left) - 2 * approach, jnp.abs(left) / 4)
    parked = traffic.vx**2 + traffic.vy**2 < 0.25
    remoteness = (ahead * jnp.where(ahead > 0, 0.25, 0.5)) ** 2 + (soon * jnp.where(parked, 2.0, 1.2)) ** 2
    in_sight = traffic.real & (ahead**2 + left**2 < SIGHT**2)
    chosen, seen = smallest(jnp.where(in_sight, remoteness, jnp.inf), COUNT)
    table = jax.lax.stop_gradient(jnp.stack([*traffic.boxes, traffic.vx, traffic.vy, traffic.kind], -1))
    *box, vx, vy, kind = table[chosen].T
    return Traffic(Boxes(*box), vx, vy, kind, seen)


def relative(ego: Ego, place: OnRoute, others: Traffic, theirs: OnRoute) -> Relative:
    own = ego.box
    boxes = others.boxes
    ahead, left = own_frame(boxes.x - own.x, boxes.y - own.y, own.heading)
    way = jnp.cos(boxes.heading), jnp.sin(boxes.heading)
    cos, sin = own_frame(*way, own.heading)
    lengthwise, sideways = clearances(own, ahead, left, cos, sin, boxes)
    onward, across = own_frame(others.vx, others.vy, theirs.heading)
    with_route, across_route = map(jnp.abs, own_frame(*way, theirs.heading))
    return Relative(
        *(others.real, ahead, left, cos, sin, lengthwise, sideways),
        along=theirs.along - place.along,
        aside=theirs.aside,
        onward=onward,
        across=across,
        long=(own.length + boxes.length * with_route + boxes.width * across_route) / 2,
        wide=(own.width + boxes.length * across_route + boxes.width * with_route) / 2,
        person=others.kind != VEHICLE,
    )


def rows(speed: Array, aside: Array, hand: Array, other: Relative) -> Array:
    """[COUNT, FEATURES] for a car with this `speed`, so far `aside` of its route."""

    def conflict(seconds: float) -> tuple[Array, Array]:
        """How near it comes if both keep their velocities and the car joins its route, and if it is then ahead."""
        along = other.along + (other.onward - speed) * seconds
        left = other.aside + other.across * seconds - aside * jnp.exp(-seconds * speed / 15)
        lengthwise = (jnp.abs(along) - other.long) / (2 + 2 * seconds)
        sideways = (jnp.abs(left) - other.wide) / (0.5 + 0.2 * seconds)
        nearness = 2 * jax.nn.sigmoid(2 - 3 * jnp.maximum(lengthwise, sideways))
        return nearness, nearness * jnp.tanh(along / 3)

    in_the_way = jax.nn.sigmoid(4 * (other.wide - jnp.abs(other.aside)))
    closing = jnp.maximum(jnp.sign(other.along) * (speed - other.onward), 0)
    urgency = jnp.tanh(closing / (jnp.maximum(jnp.abs(other.along) - other.long, 0) + 1))
    closeness = jnp.exp(-jnp.maximum(jnp.maximum(other.lengthwise / 4, other.sideways), -0.5))
    columns = [
        jnp.ones(COUNT),
        squashed(other.along / 5),
        squashed(hand * other.aside / 2),
        hand * jnp.tanh(other.left) * closeness,
        jnp.tanh(other.ahead / 2) * closeness,
        closeness,
        jnp.tanh(other.sideways),
        in_the_way,
        2 * in_the_way * urgency * jnp.sign(other.along),
        squashed((other.onward - speed) / 2),
        jnp.tanh(other.onward / 4),
        squashed(hand * other.across),
        squashed(-other.across * jnp.tanh(other.aside)),
        *conflict(0.8),
        *conflict(2.0),
        other.cos,
        hand * other.sin,
        other.person,
    ]
    return jnp.stack([jnp.where(other.seen, column, 0.0) for column in columns], -1)


def leader(speed: Array, other: Relative) -> list[Array]:
    """The features of whichever is first in the car's way; zeros if none is."""
    gaps = other.along - other.long
    leads = other.seen & (other.along > 0) & (jnp.abs(other.aside) < other.wide + 0.1)
    first, found = smallest(jnp.where(leads, gaps + SIGHT, jnp.inf), 1)
    is_first = jnp.arange(COUNT) == first
    gap = jnp.maximum(jnp.where(is_first, gaps, 0.0).sum(), 0)
    onward = jnp.where(is_first, other.onward, 0.0).sum()
    features = [
        jnp.exp(-gap / 5),
        jnp.exp(-gap / (10 + 2 * speed)),
        squashed((speed - onward) / 2),
        jnp.exp(-jnp.abs(onward)),
        braking(jnp.maximum(speed - onward, 0), gap - 1.5),
    ]
    return [jnp.where(found[0], feature, 0.0) for feature in features]


def braking(speed: Array, distance: Array) -> Array:
    """A feature for the deceleration that would stop a car within `distance`."""
    return 2 * jnp.tanh(speed**2 / (jnp.maximum(distance, 0) + 1) / 6)


def squashed(values: Array) -> Array:
    """Like the values near zero, and like their square roots far from it."""
    return values * jax.lax.rsqrt(1 + jnp.abs(values) / 2)
