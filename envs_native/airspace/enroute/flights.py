"""Flight plans as arrays, and what they ask of an aircraft at a given moment."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace.vector import Vector

NEVER = 2**30  # the entry of a flight that only fills a slot


class Stage(NamedTuple):
    """From `begins` on, a flight makes for this level and this speed."""

    begins: Array  # minutes after its entry; inf in a stage that only fills the array
    level: Array  # ft
    rate: Array  # ft a minute, above zero
    speed: Array  # NM a minute through the air


class Flights(NamedTuple):
    """Arrays are [F], unless marked."""

    number: Array
    entry: Array  # whole seconds since the episode began
    start: Vector
    track: Vector  # the unit vector over the ground at entry
    altitude: Array  # ft at entry
    route: Vector  # [F, waypoints]; the goal is the last, and is repeated to fill the array
    beyond: Array  # [F, waypoints] NM from each waypoint to the goal
    stages: Stage  # [F, stages] in order; the first begins at 0

    @property
    def goal(self) -> Vector:
        return self.route.map(lambda values: values[..., -1])

    @property
    def length(self) -> Array:
        """NM along the route."""
        return (self.route.map(lambda values: values[..., 0]) - self.start).length() + self.beyond[..., 0]

    def waypoint(self, leg: Array) -> tuple[Vector, Array]:
        """The end of each flight's `leg`, and the NM beyond it."""
        return jax.tree.map(lambda values: _column(values, leg), (self.route, self.beyond))

    def stage_and_next(self, age: Array) -> tuple[Stage, Stage]:
        """At `age` minutes after each entry. After the last stage comes a copy of it that never begins."""
        reached = (self.stages.begins[:, 1:] <= age[:, None]).sum(1)
        now: Stage = jax.tree.map(lambda values: _column(values, reached), self.stages)
        then: Stage = jax.tree.map(lambda values: _column(values, reached + 1), self.stages)
        return now, then._replace(begins=jnp.where(reached + 1 < self.stages.begins.shape[1], then.begins, jnp.inf))


def along(entry: Array, start: Vector, route: Vector, altitude: Array, stages: Stage) -> Flights:
    """Flights that enter on their first leg, numbered in order."""
    legs = route.map(lambda values: jnp.diff(values, axis=1, append=values[:, -1:])).length()
    beyond = jnp.cumsum(legs[:, ::-1], 1)[:, ::-1]
    track = (route.map(lambda values: values[:, 0]) - start).unit()
    number = jnp.arange(len(entry), dtype=jnp.int32)
    return Flights(number, jnp.asarray(entry, jnp.int32), start, track, altitude, route, beyond, stages)


def _column(values: Array, index: Array) -> Array:
    """Each row's entry at its `index`, or its last."""
    if values.shape[1] <= 2:  # a gather would not be vectorised
        return jnp.where(index > 0, values[:, -1], values[:, 0])
    return jnp.take_along_axis(values, index[:, None], 1, mode="clip")[:, 0]
