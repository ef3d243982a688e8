"""The state of an episode, and what its cars' observations are made from."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.driving.library import Boxes, Traffic
from envs_native.driving.vehicle import Cars


class Cast(NamedTuple):
    """The controlled cars, and their frames. Every leaf is [slots]; an empty slot has car -1 and `last` -1."""

    car: Array  # its number in the library
    first: Array  # the frame on which it appears
    last: Array  # the frame on which it is due at its goal, and leaves
    untimed: Array  # it is not told that frame
    shift: Array  # its log, and its lights, are this many frames ahead of the episode
    detour: Array  # [slots, 2] how far left of its route the one that it is shown swerves, and at which of its points


class DrivingState(NamedTuple):
    scene: Array  # its place in the library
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
    at_fault: Array  # [slots] it has ever run into another road user
    struck_person: Array  # [slots] ever touched a pedestrian or a cyclist
    ran_red: Array  # [slots] ever
    arrived: Array  # [slots] it has been at its goal
    scene_number: Array  # its place in the whole split
    haste: Array  # to the policy, time runs e to this power times as fast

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


class Ego(NamedTuple):
    """The car that looks."""

    car: Array  # its number in the library
    box: Boxes
    speed: Array
    yaw_rate: Array
    goal_x: Array
    goal_y: Array
    seconds: Array  # until its log ends
    untimed: Array
    frame: Array  # of its log
    detour: Array


class Moment(NamedTuple):
    """What the cars of an episode share."""

    scene: Array
    hand: Array
    traffic: Traffic
