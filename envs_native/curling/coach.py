"""The coach: a throw player that steers by feedback, so that it can advise a learner wherever that has got to.

It knows only what the learner is shown. It slides up to sight the stones, backs off to where its line is clearest, and
runs in at the other team's nearest stone, or else draws.
"""

import json
import os

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.curling import features, sheet
from envs_native.curling.features import Reckoning
from envs_native.curling.sheet import BUTTON, MAX_FORCE, MIN_FORCE, RADIUS

X = json.loads(os.environ.get("X", "{}"))
BRAKES, BACKS_OFF, RUNS_IN = X.get("T", (7, 19, 37))  # the ticks on which it begins to
START = X.get("start", 195.0)  # the y from which it runs in
STARTS = np.array(X.get("starts", [0.0, 55.0, -55.0]))  # and how far aside
IN_PLAY = X.get("play", 150.0)  # from the button
TAKEOUT_SPEED = 300.0  # more than it can reach
SHARPNESS = X.get("sharp", 900.0)  # the squared error of a push that makes an action e times less likely
FORCES, TURNS = np.array([[MIN_FORCE + 60.0 * n, -30.0 + 12.0 * n] for n in range(features.TABLE_SIDE)]).T


def table_advice(stone: Reckoning, position: Array, owner: Array, team: Array) -> Array:
    """[36] the probability of each action."""
    return jax.nn.softmax(
        -_errors(stone, _wanted(stone, position, owner, team), FORCES[:, None]).reshape(-1) / SHARPNESS
    )


def box_advice(stone: Reckoning, position: Array, owner: Array, team: Array) -> Array:
    """[2] force and turn, from -1 to 1: a mean over the table's turns, each with its best force."""
    wanted = push, _ = _wanted(stone, position, owner, team)
    angle = jnp.radians(stone.heading + TURNS)
    forces = jnp.clip(push[0] * jnp.cos(angle) + push[1] * jnp.sin(angle), MIN_FORCE, MAX_FORCE)
    weights = jax.nn.softmax(-_errors(stone, wanted, forces) / SHARPNESS)
    force = (weights * forces).sum()
    return jnp.array([2 * (force - MIN_FORCE) / (MAX_FORCE - MIN_FORCE) - 1, (weights * TURNS).sum() / sheet.MAX_TURN])


def _wanted(stone: Reckoning, position: Array, owner: Array, team: Array) -> tuple[Array, Array]:
    """The push that it would like, and the direction across which an error matters most."""
    target, is_takeout, start = _plan(stone, position - jnp.array(BUTTON), owner, team)
    place = stone.position + sheet.DT * stone.velocity  # where it will be when this push tells
    velocity = stone.velocity
    up = jnp.array([0.0, 1.0])
    sliding = jnp.array([-2.0 * velocity[0], jnp.where(stone.tick < BRAKES, MAX_FORCE, MIN_FORCE)])
    way = start - place
    backing = X.get("kb", 6.0) * (X.get("kp", 2.2) * way - velocity)

    line = target - place
    along = line / jnp.sqrt((line**2).sum())
    speed = jnp.where(is_takeout, TAKEOUT_SPEED, (line * along).sum() / sheet.ROLL_TIME)
    forward = (velocity * along).sum()
    thrust = jnp.clip(8.0 * (speed - forward) - 0.3 * forward, MIN_FORCE, MAX_FORCE)
    running = thrust * along - X.get("kl", 8.0) * (velocity - forward * along)
    push = jnp.where(stone.tick < BACKS_OFF, sliding, jnp.where(stone.tick < RUNS_IN, backing, running))
    limit = jnp.where(push[1] < 0, -MIN_FORCE, MAX_FORCE)
    return push * jnp.minimum(1, limit / jnp.sqrt((push**2).sum() + 1e-6)), jnp.where(stone.tick < RUNS_IN, up, along)


def _plan(stone: Reckoning, offset: Array, owner: Array, team: Array) -> tuple[Array, Array, Array]:
    """Where it aims, whether at a stone, and from where."""
    distance = jnp.where(owner == 1 - team, jnp.sqrt((offset**2).sum(-1)), jnp.inf)
    is_takeout = distance.min() < IN_PLAY
    is_victim = is_takeout & (distance == distance.min())
    target = (is_victim[:, None] * offset).sum(0)
    starts = STARTS + target[0] / 3
    slope = (target[0] - starts) / (target[1] + BUTTON[1] - START)
    x, y = (offset - target).T
    aside = jnp.abs(x - slope[:, None] * y)
    gap = jnp.where((owner >= 0) & ~is_victim & (y < 0), aside, jnp.inf).min(-1)
    way = jnp.abs(BUTTON[0] + starts - stone.position[0])  # so that it keeps to a choice that the learner has made
    best = (jnp.minimum(gap, 2 * RADIUS + 5) - X.get("way", 0.1) * way).argmax()
    return jnp.array(BUTTON) + target, is_takeout, jnp.array([BUTTON[0] + starts[best], START])


def _errors(stone: Reckoning, wanted: tuple[Array, Array], forces: Array | np.ndarray) -> Array:
    """The squared error of each of `forces` [..., turns]. It likes to face the way that it is going."""
    push, along = wanted
    angle = jnp.radians(stone.heading + TURNS)
    x = forces * jnp.cos(angle) - push[0]
    y = forces * jnp.sin(angle) - push[1]
    facing = jnp.cos(angle) * along[0] + jnp.sin(angle) * along[1]
    return (
        (x * along[0] + y * along[1]) ** 2
        + X.get("lat", 4) * (x * along[1] - y * along[0]) ** 2
        + X.get("face", 3000.0) * (1 - facing)
    )
