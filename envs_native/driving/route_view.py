"""The `route` observation: a car's place on its route, what lies ahead on it, and a list of the road users nearby.

The car's own features are differentiable in its pose and speed. Those of the list, and everybody else, count as given.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from envs_native.api import Entities
from envs_native.driving import neighbours
from envs_native.driving.data.maps import SIGN
from envs_native.driving.data.planner import BEYOND, POINTS
from envs_native.driving.data.vocabulary import CAUTION, GO, STOP
from envs_native.driving.library import Library
from envs_native.driving.neighbours import Relative, braking, squashed
from envs_native.driving.route import OnRoute, Route
from envs_native.driving.state import Ego, Moment
from envs_native.driving.vehicle import WHEELBASE, own_frame, steering_for, wrapped

OWN_FEATURES = 45
NEIGHBOURS = Entities(start=OWN_FEATURES, count=neighbours.COUNT, size=neighbours.FEATURES)


def view(library: Library, moment: Moment, ego: Ego, visible: Array, off_centre: Array) -> tuple[Array, Relative]:
    """One car's features, and its neighbours among the `visible`. It is so far left of the nearest lane's centre."""
    route = Route.of(*library.route(ego.car)).with_detour(*ego.detour)
    others = neighbours.choose(ego, moment.traffic._replace(real=visible))
    place = route.locate(ego.box.x, ego.box.y)
    goal = route.locate(ego.goal_x, ego.goal_y)
    near = neighbours.relative(ego, place, others, route.locate(others.boxes.x, others.boxes.y))
    own = [
        *(moment.hand * feature for feature in _steering(ego, route, place, goal, off_centre)),
        *_timetable(ego, goal.along - place.along, route.limit),
        *_bends(ego, route, place, goal),
        *_stop_line(library, moment.scene, ego, route, place, goal),
        *neighbours.leader(ego.speed, near),
    ]
    rows = neighbours.rows(*stop_gradient((ego.speed, place.aside, moment.hand, near)))
    return jnp.concatenate([jnp.stack(own), rows.ravel()]), near


def _steering(ego: Ego, route: Route, place: OnRoute, goal: OnRoute, off_centre: Array) -> list[Array]:
    """The features that change their sign in a mirror."""
    own = ego.box
    reach = jnp.stack([3 + 0.5 * ego.speed, 6 + ego.speed, 12 + 2 * ego.speed])
    x, y = route.at(jnp.minimum(place.along + reach, jnp.maximum(goal.along, place.along + reach[0])))
    ahead, left = own_frame(x - own.x, y - own.y, own.heading)
    squared = ahead**2 + left**2 + 1
    pursuit = steering_for(2 * WHEELBASE * left / squared, ego.speed)
    goal_ahead, goal_left = own_frame(ego.goal_x - own.x, ego.goal_y - own.y, own.heading)
    return [
        2 * ego.yaw_rate,
        2 * jnp.tanh(place.aside / 3),
        2 * jnp.tanh(3 * wrapped(own.heading - place.heading)),
        *(3 * jnp.tanh(pursuit)),
        *(2 * left * jax.lax.rsqrt(squared))[1:],
        jnp.tanh(goal.aside / 3),
        2 * jnp.tanh(10 * goal_left / (goal_ahead**2 + goal_left**2 + 25)),
        off_centre / 2,
        jnp.sign(off_centre) * jnp.maximum(jnp.abs(off_centre) - 1.8, 0),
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
        squashed(surplus / 2),
        squashed(3 * surplus / (seconds + 0.3)),  # the acceleration that begins the smoothest timely arrival
        2 * surplus / (speed + mean_speed + 2),
    ]
    return [
        speed / 10,
        1 / (1 + speed),
        way / 100,
        squashed(way / 5) / 2,
        braking(speed, way),
        jnp.where(limit > 0, (limit - speed) / 10, 0.0),
        limit > 0,
        ego.untimed,
        *(jnp.where(ego.untimed, 0.0, feature) for feature in timed),
    ]


def _bends(ego: Ego, route: Route, place: OnRoute, goal: OnRoute) -> list[Array]:
    """How sharp the route is nearby and at its sharpest before the goal, and how far off that is."""
    marks = route.spacing * jnp.arange(POINTS)
    distance = marks - stop_gradient(place.along)
    sharpness = jnp.where((distance > -route.spacing) & (marks < goal.along), jnp.abs(route.points[3]), 0.0)
    near = jnp.where(distance < 10, sharpness, 0.0).max()
    centre = (sharpness**3 * marks).sum() / ((sharpness**3).sum() + 1e-12) - place.along
    turn = jnp.tanh(15 * sharpness.max()) ** 2
    return [jnp.tanh(10 * near), squashed(near * ego.speed**2 / 2), turn, 2 * turn * jnp.tanh(centre / 40)]


def _stop_line(library: Library, scene: Array, ego: Ego, route: Route, place: OnRoute, goal: OnRoute) -> list[Array]:
    """The next one that the car has not left behind; zeros if there is none."""
    coming = (route.stop_marks > place.along - 3) & (route.stop_marks < goal.along + BEYOND)
    mark = route.stop_marks[coming.argmax()]
    number = route.stop_lights[coming.argmax()]
    light = library.light(scene, number, ego.frame)
    red = (light == STOP) | (light == CAUTION)
    holds = red | (number == SIGN)
    distance = mark - place.along - ego.box.length / 2
    nearness = jnp.exp(-jnp.maximum(distance, 0) / 30)
    features = [
        light == GO,
        red,
        number == SIGN,
        nearness,
        jnp.tanh(distance / 5),
        holds * braking(ego.speed, distance),
        holds * nearness,
        jnp.tanh((goal.along - mark) / 10),
        holds * jnp.tanh(jnp.maximum(goal.along - mark, 0) / 60),
    ]
    return [jnp.where(coming.any(), feature, 0.0) for feature in features]
