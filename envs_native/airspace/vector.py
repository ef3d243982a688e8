"""Vectors in the plane, as separate arrays of x and y. A trailing axis of two would keep a CPU's vector units idle."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray


def polynomial(function: Callable[[np.ndarray], np.ndarray], degree: int) -> Callable[[Array], Array]:
    """A polynomial that follows `function` from 0 to 1. Unlike a call to the maths library, it is vectorised."""
    terms = np.polynomial.Chebyshev.interpolate(function, degree, (0, 1)).convert(kind=np.polynomial.Polynomial).coef
    highest_first: list[AnyArray] = terms.tolist()[::-1]
    return lambda t: reduce(lambda series, term: series * t + term, highest_first)


_ATAN = polynomial(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 7)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Vector:
    x: Array
    y: Array

    @classmethod
    def of(cls, points: Array) -> "Vector":
        """From an array [..., 2]."""
        return cls(points[..., 0], points[..., 1])

    @classmethod
    def towards(cls, angle: Array) -> "Vector":
        return cls(jnp.cos(angle), jnp.sin(angle))

    def stacked(self) -> Array:
        """As an array [..., 2]."""
        return jnp.stack([self.x, self.y], -1)

    def map(self, function: Callable[[Array], Array]) -> "Vector":
        return Vector(function(self.x), function(self.y))

    def __getitem__(self, index: Array | int | slice | tuple[slice | None, ...]) -> "Vector":
        return Vector(self.x[index], self.y[index])

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, factor: Array | float) -> "Vector":
        return Vector(self.x * factor, self.y * factor)

    def dot(self, other: "Vector") -> Array:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vector") -> Array:
        return self.x * other.y - self.y * other.x

    def length(self) -> Array:
        return jnp.sqrt(self.dot(self))

    def unit(self) -> "Vector":
        """At length one; zero stays zero."""
        length = jnp.maximum(self.length(), 1e-12)
        return Vector(self.x / length, self.y / length)

    def turned(self, by: "Vector") -> "Vector":
        """Rotated anticlockwise through the angle of the unit vector `by`."""
        return Vector(self.x * by.x - self.y * by.y, self.x * by.y + self.y * by.x)

    def seen_along(self, ahead: "Vector") -> "Vector":
        """The components along the unit vector `ahead` and to its left."""
        return Vector(ahead.dot(self), ahead.cross(self))

    def bearing(self) -> Array:
        """The angle from +x, anticlockwise, from 0 to 2π."""
        x = jnp.abs(self.x)
        y = jnp.abs(self.y)
        slope = jnp.minimum(x, y) / jnp.maximum(jnp.maximum(x, y), 1e-30)
        angle = slope * _ATAN(slope**2)
        angle = jnp.where(y > x, math.pi / 2 - angle, angle)
        angle = jnp.where(self.x < 0, math.pi - angle, angle)
        return jnp.where(self.y < 0, 2 * math.pi - angle, angle)


def where(condition: Array, if_true: Vector, if_false: Vector) -> Vector:
    return Vector(jnp.where(condition, if_true.x, if_false.x), jnp.where(condition, if_true.y, if_false.y))
