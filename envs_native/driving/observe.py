"""What all cars of an episode sense, in either simulator."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.driving import contacts, ray_view, route_view, sensors
from envs_native.driving.contacts import Contact
from envs_native.driving.library import Boxes, Library
from envs_native.driving.occupied import map_occupied
from envs_native.driving.state import DrivingState, Ego, Moment
from envs_native.driving.vehicle import DT

FEATURES = {
    "route": route_view.NEIGHBOURS.stop,
    "local": ray_view.LOCAL_FEATURES,
    "original": len(ray_view.ORIGINAL_SCALE),
}
"""By `env.observation`."""


class Sensed(NamedTuple):
    """Every leaf is [slots, ...]."""

    features: Array
    contact: Contact
    offroad: Array


def viewpoints(library: Library, state: DrivingState, yaw_rate: Array) -> tuple[Moment, Ego, Array]:
    """What the cars share, each one's own part, and which of the road users each can see [slots, entries]."""
    cars = state.cars
    cast = state.cast
    traffic = contacts.everybody(library, state)
    box = Boxes(cars.x, cars.y, cars.heading, *library.size(cast.car))
    goal = library.logged(cast.car, cast.last + cast.shift)
    pace = jnp.exp(state.haste)
    traffic = traffic._replace(vx=pace * traffic.vx, vy=pace * traffic.vy)
    seconds = jnp.maximum(cast.last - state.frame, 0) * DT / pace
    egos = Ego(
        car=cast.car,
        box=box,
        speed=pace * cars.speed,
        yaw_rate=pace * yaw_rate,
        goal_x=goal.x,
        goal_y=goal.y,
        seconds=seconds,
        untimed=cast.untimed,
        frame=state.frame + cast.shift,
        detour=cast.detour,
    )
    visible = traffic.real & ~jnp.eye(len(cast.car), len(traffic.real), dtype=bool)
    return Moment(state.scene, state.hand, traffic), egos, visible


def sense(library: Library, state: DrivingState, yaw_rate: Array, observation: str, sparse: bool = False) -> Sensed:
    """Where the cars are `sparse` among the slots, what an absent one senses is meaningless."""
    moment, egos, visible = viewpoints(library, state, yaw_rate)
    one = partial(_sense_one, library, observation)
    if sparse:
        sensed = map_occupied(one, moment, (egos, visible), state.present)
    else:
        sensed = jax.vmap(one, (None, 0))(moment, (egos, visible))
    if observation == "local":
        return sensed._replace(
            features=ray_view.local_features(sensed.features, state.hand * egos.yaw_rate, egos.seconds)
        )
    return sensed


def _sense_one(library: Library, observation: str, moment: Moment, own: tuple[Ego, Array]) -> Sensed:
    ego, visible = own
    lanes = library.lanes.near(moment.scene, ego.box.x, ego.box.y)
    offroad, light = sensors.sense_lane(ego.box, *lanes)
    if observation == "route":
        features = route_view.view(library, moment, ego, visible, sensors.off_centre(ego.box, *lanes))[0]
    else:
        features = ray_view.original_numbers(library, moment, ego, visible, light)
    return Sensed(features, contacts.contact(ego.box, moment.traffic._replace(real=visible)), offroad)
