"""A car's route as compiled code reads it."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from envs_native.driving.data.planner import POINTS, STOPS
from envs_native.driving.nearest import smallest
from envs_native.driving.vehicle import own_frame

DETOUR_METRES = 45.0  # to each side of its middle
DETOUR_POINTS = 15  # likewise, at least


class OnRoute(NamedTuple):
    along: Array
    aside: Array  # to the left
    heading: Array  # of the route there


class Route(NamedTuple):
    points: Array  # [4, POINTS] x, y, heading, curvature
    spacing: Array
    limit: Array  # m/s; 0 if it is not known
    stop_marks: Array  # [STOPS] how far along it each stop line is
    stop_lights: Array  # [STOPS] the number of each one's light, or SIGN

    @classmethod
    def of(cls, points: Array, facts: Array) -> Self:
        return cls(points, facts[0], facts[1], facts[2 : 2 + STOPS], facts[2 + STOPS :].astype(jnp.int32))

    def with_detour(self, aside: Array, middle: Array) -> Self:
        """It swerves up to `aside` metres to the left and back, around its point `middle`; less, if it is short."""
        x, y, heading, curvature = self.points
        reach = jnp.maximum(DETOUR_METRES / self.spacing, DETOUR_POINTS)
        place = jnp.clip((jnp.arange(POINTS) - middle) / reach, -1, 1)
        height = aside * jnp.minimum(self.spacing, 1) / self.spacing  # in spacings
        offset = height * (1 - place**2) ** 2
        slope = -4 * height * place * (1 - place**2) / reach
        moved = [x - offset * jnp.gradient(y), y + offset * jnp.gradient(x), heading + slope, curvature]
        return self._replace(points=jnp.stack(moved))

    def locate(self, x: Array, y: Array) -> OnRoute:
        """From the route's nearest point, and its curvature there."""
        squared = (x[..., None] - self.points[0]) ** 2 + (y[..., None] - self.points[1]) ** 2
        nearest = smallest(squared, 1)[0][..., 0]
        route_x, route_y, heading, curvature = self.points[:, nearest]
        ahead, left = own_frame(x - route_x, y - route_y, heading)
        within = jnp.clip(ahead, -self.spacing, self.spacing)
        return OnRoute(nearest * self.spacing + ahead, left - curvature * within**2 / 2, heading + curvature * within)

    def at(self, along: Array) -> Array:
        """x and y. Past its ends it goes straight on."""
        marks = along / self.spacing
        before = jnp.clip(marks.astype(jnp.int32), 0, POINTS - 2)
        start = self.points[:2, before]
        return start + (marks - before) * (self.points[:2, before + 1] - start)
