"""What one car senses: rays against boxes and lines, and the lane that it is in."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.driving.data.scene import LANE_TOLERANCE, SIDE_RANGE
from envs_native.driving.library import Boxes
from envs_native.driving.nearest import smallest
from envs_native.driving.strips import BLOCK, squared_distance, window
from envs_native.driving.vehicle import own_frame

VEHICLE_RAYS = 80
VEHICLE_RANGE = 30.0
SIDE_RAYS = 10
MARKING_RANGE = 3.0
NEAREST = 64  # in a larger crowd, a car senses only this many road users
_VEHICLE_ANGLES = 2 * np.pi * np.arange(VEHICLE_RAYS) / VEHICLE_RAYS
_SIDE_ANGLES = np.pi / 2 + 2 * np.pi * np.arange(SIDE_RAYS) / SIDE_RAYS


def sense_vehicles(own: Boxes, hand: Array, others: Boxes, visible: Array) -> Array:
    """The 80 rays as shares of their range. With `hand` -1 they go clockwise."""
    if len(visible) > NEAREST:
        nearness = jnp.where(visible, -((others.x - own.x) ** 2 + (others.y - own.y) ** 2), -jnp.inf)
        nearest = jax.lax.top_k(nearness, NEAREST)[1]
        others = Boxes(*(part[nearest] for part in others))
        visible = visible[nearest]
    cos_own = jnp.cos(own.heading)
    sin_own = jnp.sin(own.heading)
    cos_box = jnp.cos(others.heading)
    sin_box = jnp.sin(others.heading)
    dx = own.x - others.x
    dy = own.y - others.y
    # The car's place and direction in each box's frame.
    x = dx * cos_box + dy * sin_box
    y = dy * cos_box - dx * sin_box
    cos = cos_own * cos_box + sin_own * sin_box
    sin = sin_own * cos_box - cos_own * sin_box
    long = others.length / 2
    wide = others.width / 2

    ahead = np.cos(_VEHICLE_ANGLES).astype(np.float32)
    left = hand * np.sin(_VEHICLE_ANGLES).astype(np.float32)

    def cut(nearest: Array, box: tuple[Array, ...]) -> tuple[Array, None]:
        x, y, cos, sin, long, wide = box
        per_x = 1 / (cos * ahead - sin * left + 1e-20)
        per_y = 1 / (sin * ahead + cos * left + 1e-20)
        half_x = long * jnp.abs(per_x)
        half_y = wide * jnp.abs(per_y)
        enters = jnp.maximum(-x * per_x - half_x, -y * per_y - half_y)
        leaves = jnp.minimum(-x * per_x + half_x, -y * per_y + half_y)
        return jnp.where((enters <= leaves) & (enters >= 0) & (enters < nearest), enters, nearest), None

    boxes = jnp.where(visible, x, 1e4), y, cos, sin, long, wide
    clear = jnp.full(VEHICLE_RAYS, VEHICLE_RANGE)
    if hardware.on_gpu():
        distance = jax.vmap(cut, (None, 0))(clear, boxes)[0].min(0)
    else:  # a loop over boxes keeps the rays on the last axis, and needs no reduction
        distance = jax.lax.scan(cut, clear, boxes, unroll=4)[0]
    return distance / VEHICLE_RANGE


def sense_lines(own: Boxes, hand: Array, lines: list[Array], real: Array) -> tuple[Array, Array]:
    """The ten long rays, which hit solid lines, and the ten short ones, which hit any."""
    ahead = jnp.asarray(np.cos(_SIDE_ANGLES))
    left = hand * np.sin(_SIDE_ANGLES).astype(np.float32)
    ray_x, ray_y = own_frame(ahead[:, None], left[:, None], -own.heading)
    x, y, dx, dy, solid = lines
    x = jnp.where(real, x - own.x, 1e4)
    y = y - own.y
    segments = x, y, dx, dy, solid

    def cut(x: Array, y: Array, dx: Array, dy: Array, solid: Array) -> tuple[Array, Array]:
        """[rays, segments] the distance to each that is solid, and to each of any kind."""
        per = 1 / (ray_x * dy - ray_y * dx + 1e-20)
        distance = (x * dy - y * dx) * per
        share = (x * ray_y - y * ray_x) * per
        distance = jnp.where((distance >= 0) & (jnp.abs(share - 0.5) <= 0.5001), distance, SIDE_RANGE)
        return jnp.where(solid > 0, distance, SIDE_RANGE), distance

    def cut_block(block: Array, nearest: tuple[Array, Array]) -> tuple[Array, Array]:
        for strip in range(len(real)):
            found = cut(*(window(part[strip], block * BLOCK, BLOCK) for part in segments))
            nearest = jax.tree.map(jnp.minimum, nearest, found)
        return nearest

    if hardware.on_gpu():
        long, short = jax.tree.map(partial(jnp.minimum, SIDE_RANGE), cut(*(part.ravel() for part in segments)))
    else:  # one SIMD vector of segments at a time, so that little is left to reduce
        clear = jnp.full((SIDE_RAYS, BLOCK), SIDE_RANGE)
        long, short = jax.lax.fori_loop(0, real.shape[-1] // BLOCK, cut_block, (clear, clear))
    return long.min(-1) / SIDE_RANGE, jnp.minimum(short.min(-1) / MARKING_RANGE, 1)


def sense_lane(own: Boxes, lanes: list[Array], real: Array) -> tuple[Array, Array]:
    """Whether the car is off the road, and the light of the nearest lane that runs its way, or -1."""
    squared = jnp.where(real, squared_distance(lanes, own.x, own.y), jnp.inf)
    ahead, left = own_frame(lanes[2], lanes[3], own.heading)
    its_way = jnp.where(ahead > jnp.abs(left), squared, jnp.inf)
    chosen = (its_way <= its_way.min()) & (its_way <= LANE_TOLERANCE**2)
    return squared.min() > LANE_TOLERANCE**2, jnp.where(chosen, lanes[4], -1).max().astype(jnp.int32)


def off_centre(own: Boxes, lanes: list[Array], real: Array) -> Array:
    """How far the car is to the left of the nearest centre line, as it faces; it is differentiable in its place."""
    x, y, dx, dy = (part.ravel() for part in lanes[:4])
    squared = jnp.where(real.ravel(), squared_distance((x, y, dx, dy), own.x, own.y), jnp.inf)
    (nearest,), (found,) = smallest(squared, 1)
    x, y, dx, dy = jnp.stack([x, y, dx, dy])[:, nearest]
    share = jnp.clip(((own.x - x) * dx + (own.y - y) * dy) / (dx**2 + dy**2 + 1e-9), 0, 1)
    ahead, left = own_frame(own.x - x - share * dx, own.y - y - share * dy, jax.lax.stop_gradient(own.heading))
    return jnp.where(found & (ahead**2 + left**2 < LANE_TOLERANCE**2), left, 0.0)
