"""The state of an episode."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.driving.vehicle import Cars


class Cast(NamedTuple):
    """The controlled cars, and their frames. Every leaf is [slots]; an empty slot has car -1 and `last` -1."""

    car: Array  # its number in the library
    first: Array  # the frame on which it appears
    last: Array  # the frame on which it is due at its goal, and leaves


class DrivingState(NamedTuple):
    scene: Array
    frame: Array
    end: Array  # the frame on which time is up
    hand: Array  # -1 if the policy is shown a mirror image, else 1
    cast: Cast
    cars: Cars  # those that have not appeared yet wait at their starts
    track: Array  # [2, slots, frames] x and y, where they have driven
    colliding: Array  # [slots] now
    collided: Array  # [slots] ever
    strayed: Array  # [slots] ever off the road
    ticket: Array  # [2] the episode's id in a simulator outside JAX

    @property
    def present(self) -> Array:
        """On the road now, as a car still is on its last frame."""
        return (self.cast.first <= self.frame) & (self.frame <= self.cast.last)

    @property
    def acting(self) -> Array:
        return (self.cast.first <= self.frame) & (self.frame < self.cast.last)

    @property
    def done(self) -> Array:
        return self.frame >= jnp.minimum(self.cast.last.max(), self.end)
