"""The `route` observation: a car's place on its route, what lies ahead on it, and a list of the road users nearby.

It is differentiable in the car's own pose and speed. Everybody else counts as given.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from envs_native.api import Entities
from envs_native.driving.contacts import clearances
from envs_native.driving.data.maps import SIGN
from envs_native.driving.data.planner import POINTS, STOPS
from envs_native.driving.data.vocabulary import CAUTION, GO, STOP, VEHICLE
from envs_native.driving.library import Boxes, Library, Traffic
from envs_native.driving.state import Ego, Moment
from envs_native.driving.vehicle import WHEELBASE, own_frame, steering_for, wrapped

OWN_FEATURES = 44
NEIGHBOURS = Entities(start=OWN_FEATURES, count=8, size=16)
SIGHT = 70.0  # metres
STOP_SIGHT = 30.0  # metres past its goal, up to which a car sees stop lines


class Clearances(NamedTuple):
    """To each neighbour, as `contacts.clearances` gives them."""

    lengthwise: Array
    sideways: Array
    ahead: Array
    seen: Array


class _OnRoute(NamedTuple):
    along: Array
    aside: Array  # to the left
    heading: Array  # of the route there


def view(library: Library, moment: Moment, ego: Ego, visible: Array) -> tuple[Array, Clearances]:
    """One car's features. `visible` marks the entries of the traffic that are real, and not the car itself."""
    points, facts = library.route(ego.car)
    spacing = facts[0]
    own = ego.box
    others = _neighbours(ego, moment.traffic._replace(real=visible))
    place = _located(points, spacing, own.x[None], own.y[None])
    place = _OnRoute(*(part[0] for part in place))
    found = _located(points, spacing, jnp.append(others.boxes.x, ego.goal_x), jnp.append(others.boxes.y, ego.goal_y))
    goal = _OnRoute(*(part[-1] for part in found))
    rows, lead, gaps = _road_users(ego, place, others, _OnRoute(*(part[:-1] for part in found)), moment.hand)
    lateral = _steering(ego, points, spacing, place, goal)
    features = [
        *(moment.hand * feature for feature in lateral),
        *_timetable(ego, goal.along - place.along, facts[1]),
        *_bends(ego, points[3], spacing, place, goal),
        *_stop_line(library, moment, ego, facts[2:].reshape(2, STOPS), place, goal),
        *lead,
    ]
    return jnp.concatenate([jnp.stack(features), rows.ravel()]), gaps


def _neighbours(ego: Ego, traffic: Traffic) -> Traffic:
    """Those that matter most: nearness counts for more across the car's way than along it, and less for the parked."""
    ego, traffic = stop_gradient((ego, traffic))
    own = ego.box
    ahead, left = own_frame(traffic.boxes.x - own.x, traffic.boxes.y - own.y, own.heading)
    drift = own_frame(traffic.vx, traffic.vy, own.heading)[1]
    soon = jnp.maximum(jnp.abs(left) - 2 * jnp.maximum(-jnp.sign(left) * drift, 0), jnp.abs(left) / 4)
    parked = traffic.vx**2 + traffic.vy**2 < 0.25
    score = (ahead * jnp.where(ahead > 0, 0.25, 0.5)) ** 2 + (soon * jnp.where(parked, 2.0, 1.2)) ** 2
    in_sight = traffic.real & (ahead**2 + left**2 < SIGHT**2)
    nearness, chosen = jax.lax.top_k(jnp.where(in_sight, -score, -jnp.inf), NEIGHBOURS.count) if False else _smallest(jnp.where(in_sight, score, 1e6), NEIGHBOURS.count)
    table = jnp.stack([*traffic.boxes, traffic.vx, traffic.vy, traffic.kind], -1)
    *box, vx, vy, kind = table[chosen].T
    return Traffic(Boxes(*box), vx, vy, kind, nearness < 1e5)


def _packed(values: Array) -> tuple[Array, int]:
    mask = (1 << (values.shape[-1] - 1).bit_length()) - 1
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32)
    return bits & ~mask | jnp.arange(values.shape[-1]), mask


def _smallest(values: Array, count: int) -> tuple[Array, Array]:
    packed, mask = _packed(values)
    found = [packed.min()]
    for _ in range(count - 1):
        found.append(jnp.where(packed > found[-1], packed, 0x7F000000).min())
    both = jnp.stack(found)
    return jax.lax.bitcast_convert_type(both, jnp.float32), both & mask


def _located(points: Array, spacing: Array, x: Array, y: Array) -> _OnRoute:
    """Of places [count], from the route's nearest point and its curvature there."""
    squared = stop_gradient((x[:, None] - points[0]) ** 2 + (y[:, None] - points[1]) ** 2)
    packed, mask = _packed(squared)
    nearest = packed.min(-1) & mask
    route_x, route_y, heading, curvature = points[:, nearest]
    ahead, left = own_frame(x - route_x, y - route_y, heading)
    within = jnp.clip(ahead, -spacing, spacing)
    return _OnRoute(nearest * spacing + ahead, left - curvature * within**2 / 2, heading + curvature * within)


def _steering(ego: Ego, points: Array, spacing: Array, place: _OnRoute, goal: _OnRoute) -> list[Array]:
    """The features that change their sign in a mirror."""
    own = ego.box
    reach = jnp.stack([3 + 0.5 * ego.speed, 6 + ego.speed, 12 + 2 * ego.speed])
    marks = jnp.minimum(place.along + reach, jnp.maximum(goal.along, place.along + reach[0])) / spacing
    before = jnp.clip(marks.astype(jnp.int32), 0, POINTS - 2)
    x, y = points[:2, before] + (marks - before) * (points[:2, before + 1] - points[:2, before])
    ahead, left = own_frame(x - own.x, y - own.y, own.heading)
    squared = ahead**2 + left**2 + 1
    pursuit = steering_for(2 * WHEELBASE * left / squared, ego.speed)
    goal_ahead, goal_left = own_frame(ego.goal_x - own.x, ego.goal_y - own.y, own.heading)
    return [
        2 * ego.yaw_rate,
        jnp.tanh(place.aside / 3) * 2,
        jnp.tanh(3 * wrapped(own.heading - place.heading)) * 2,
        *(3 * jnp.tanh(pursuit)),
        *(2 * left * jax.lax.rsqrt(squared))[1:],
        jnp.tanh(goal.aside / 3),
        jnp.tanh(10 * goal_left / (goal_ahead**2 + goal_left**2 + 25)) * 2,
    ]


def _timetable(ego: Ego, way: Array, limit: Array) -> list[Array]:
    speed = ego.speed
    seconds = ego.seconds
    surplus = (way - speed * seconds) / (seconds + 0.3)  # the mean speed that is needed, less the present one
    mean_speed = jnp.maximum(way, 0) / (seconds + 0.3)
    timed = [
        seconds / 10,
        2 / (2 + seconds),
        mean_speed / 10,
        2 / (2 + mean_speed),
        _squashed(surplus / 2),
        _squashed(3 * surplus / (seconds + 0.3)),  # the acceleration that begins the smoothest timely arrival
        2 * surplus / (speed + mean_speed + 2),
    ]
    return [
        speed / 10,
        1 / (1 + speed),
        way / 100,
        _squashed(way / 5) / 2,
        _braking(speed, way),
        jnp.where(limit > 0, (limit - speed) / 10, 0.0),
        jnp.where(limit > 0, 1.0, 0.0),
        (ego.box.length - 4.7) / 4,
        jnp.where(ego.untimed, 1.0, 0.0),
        *(jnp.where(ego.untimed, 0.0, feature) for feature in timed),
    ]


def _bends(ego: Ego, curvature: Array, spacing: Array, place: _OnRoute, goal: _OnRoute) -> list[Array]:
    """How sharp the route is nearby and at its sharpest before the goal, and how far off that is."""
    marks = spacing * jnp.arange(POINTS)
    distance = marks - stop_gradient(place.along)
    sharpness = jnp.where((distance > -spacing) & (marks < goal.along), jnp.abs(curvature), 0.0)
    near = jnp.where(distance < 10, sharpness, 0.0).max()
    sharpest = sharpness.max()
    centre = (sharpness**3 * marks).sum() / ((sharpness**3).sum() + 1e-12) - place.along
    turn = jnp.tanh(15 * sharpest) ** 2
    return [
        jnp.tanh(10 * near),
        _squashed(near * ego.speed**2 / 2),
        turn,
        turn * jnp.tanh(centre / 40) * 2,
    ]


def _stop_line(library: Library, moment: Moment, ego: Ego, stops: Array, place: _OnRoute, goal: _OnRoute) -> list[Array]:
    """The next one that the car's centre has not passed by more than its length."""
    marks, lights = stops
    coming = (marks > place.along - 3) & (marks < goal.along + STOP_SIGHT)
    which = coming.argmax()
    number = lights[which].astype(jnp.int32)
    light = library.light(moment.scene, number, moment.frame)
    distance = marks[which] - place.along - ego.box.length / 2
    holds = (light == STOP) | (light == CAUTION) | (number == SIGN)
    beyond = goal.along - marks[which]
    features = [
        1.0 * (light == GO),
        1.0 * ((light == STOP) | (light == CAUTION)),
        1.0 * (number == SIGN),
        jnp.exp(-jnp.maximum(distance, 0) / 30),
        jnp.tanh(distance / 5),
        holds * _braking(ego.speed, distance),
        holds * jnp.exp(-jnp.maximum(distance, 0) / 30),
        jnp.tanh(beyond / 10),
        holds * jnp.tanh(jnp.maximum(beyond, 0) / 60),
    ]
    return [jnp.where(coming.any(), feature, 0.0) for feature in features]


def _road_users(
    ego: Ego, place: _OnRoute, others: Traffic, theirs: _OnRoute, hand: Array
) -> tuple[Array, list[Array], Clearances]:
    """A row for each, the features of whichever is first in the car's way, and the gaps."""
    own = ego.box
    boxes = others.boxes
    ahead, left = own_frame(boxes.x - own.x, boxes.y - own.y, own.heading)
    cos, sin = own_frame(jnp.cos(boxes.heading), jnp.sin(boxes.heading), own.heading)
    lengthwise, sideways = clearances(own, ahead, left, cos, sin, boxes)
    onward, across = own_frame(others.vx, others.vy, theirs.heading)
    along = theirs.along - place.along
    side = hand * jnp.tanh(left)
    gap = jnp.abs(along) - (own.length + boxes.length) / 2
    beside = jnp.abs(theirs.aside) - (own.width + boxes.width) / 2
    in_the_way = jax.nn.sigmoid(-4 * beside) * others.real
    closing = jnp.sign(along) * (ego.speed - onward)
    urgency = jnp.tanh(jnp.maximum(closing, 0) / (jnp.maximum(gap, 0) + 1))
    closeness = jnp.exp(-jnp.maximum(jnp.maximum(lengthwise / 4, sideways), -0.5))
    rows = [
        jnp.ones_like(ahead),
        _squashed(along / 5),
        _squashed(hand * theirs.aside / 2),
        side * closeness,
        jnp.tanh(ahead / 2) * closeness,
        closeness,
        jnp.tanh(sideways),
        in_the_way,
        in_the_way * urgency * jnp.sign(along) * 2,
        _squashed((onward - ego.speed) / 2),
        jnp.tanh(onward / 4),
        _squashed(hand * across),
        _squashed(-across * jnp.tanh(theirs.aside)),
        cos,
        hand * sin,
        1.0 * (others.kind != VEHICLE),
    ]
    leads = stop_gradient(jnp.where((in_the_way > 0.4) & (along > 0), gap, jnp.inf))
    is_lead = (leads <= leads.min()) & (leads < SIGHT)
    lead = [
        jnp.exp(-jnp.maximum(gap, 0) / 5),
        jnp.exp(-jnp.maximum(gap, 0) / (10 + 2 * ego.speed)),
        _squashed(closing / 2),
        jnp.exp(-jnp.abs(onward)),
        _braking(jnp.maximum(closing, 0), gap - 1.5),
    ]
    rows_seen = jnp.where(others.real[:, None], jnp.stack(rows, -1), 0.0)
    return rows_seen, list(jnp.where(is_lead, jnp.stack(lead), 0.0).sum(-1)), Clearances(lengthwise, sideways, ahead, others.real)


def _braking(speed: Array, distance: Array) -> Array:
    """The deceleration that would stop a car within `distance`."""
    return 2 * jnp.tanh(speed**2 / (jnp.maximum(distance, 0) + 1) / 6)


def _squashed(values: Array) -> Array:
    """Like the values near zero, and like their square roots far from it."""
    return values * jax.lax.rsqrt(1 + jnp.abs(values) / 2)
