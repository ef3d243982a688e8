"""How aircraft move, when they are in alert, and what they are paid. Nothing here is random."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig

CRUISE, ARRIVED, EXITED, ALERT = range(4)
ALERT_THRESHOLD = 0.05
EXIT_PENALTY, FAR_PENALTY, NEAR_PENALTY, LOSS_PENALTY, COURSE_PENALTY = 10.0, 0.25, 1.0, 10.0, 0.5


class Tally(NamedTuple):
    """Running totals of an episode."""

    flown: Array  # [N] NM over the ground, with no final hop to the goal
    last_hop: Array  # [N] NM from where the aircraft was counted as arrived to its goal
    had_conflict: Array  # [N]
    closest: Array  # [N, N] squared least distance so far, between samples too; inf on the diagonal
    conflicts: Array  # [] pair-steps without separation
    nmac: Array  # [] pair-steps in a near mid-air collision
    severity: Array  # []
    reward: Array  # []


class AirspaceState(NamedTuple):
    position: Array  # [N, 2]
    velocity: Array  # [N, 2] through the air
    heading: Array  # [N]
    status: Array  # [N] CRUISE, ARRIVED, EXITED or ALERT
    start: Array  # [N, 2]
    goal: Array  # [N, 2]
    wind: Array  # [2] NM a minute
    seen: Array  # [N, 2] the positions that policies are shown
    step: Array  # []
    spawn_failed: Array  # [] some aircraft found no free place and was put too close to another
    tally: Tally

    @property
    def flying(self) -> Array:
        return (self.status == CRUISE) | (self.status == ALERT)


def begin(start: Array, goal: Array, wind: Array, spawn_failed: Array) -> tuple[AirspaceState, Array]:
    """The first state of an episode, and its minutes to loss of separation [N, N]."""
    count = len(start)
    velocity = geo.SPEED * geo.unit(goal - start)
    minutes = threats(start, velocity, jnp.ones(count, bool))
    zero, zeros = jnp.zeros((), start.dtype), jnp.zeros(count, start.dtype)
    closest = jnp.full((count, count), jnp.inf, start.dtype)
    state = AirspaceState(
        position=start,
        velocity=velocity,
        heading=geo.bearing(velocity),
        status=jnp.where(_alarming(minutes), ALERT, CRUISE).astype(jnp.int32),
        start=start,
        goal=goal,
        wind=wind,
        seen=start,
        step=jnp.zeros((), jnp.int32),
        spawn_failed=spawn_failed,
        tally=Tally(zeros, zeros, jnp.zeros(count, bool), closest, zero, zero, zero, zero),
    )
    return state, minutes


def advance(config: AirspaceConfig, state: AirspaceState, action: Array) -> tuple[AirspaceState, Array, Array]:
    """One step: the new state, its minutes to loss of separation [N, N], and the reward [N]."""
    moved = _fly(config, _steer(config, state, action))
    flying = moved.flying
    # The published simulator shows aircraft that left on an earlier step, frozen where they were.
    visible = flying | (state.status == EXITED) if config.rules == "original" else flying
    minutes = threats(moved.position, moved.velocity, visible)
    alert = _alarming(minutes)
    to_goal = geo.unit(moved.goal - moved.position)
    if config.rules == "safe":
        resumed = threats(moved.position, moved.velocity, visible, own_velocity=geo.SPEED * to_goal)
        alert |= (state.status == ALERT) & _alarming(resumed)
    alert &= flying

    lost, near, far = minutes == 0, minutes < geo.NEAR_MINUTES, minutes < geo.FAR_MINUTES
    penalty = jnp.where(lost, LOSS_PENALTY, jnp.where(near, NEAR_PENALTY, jnp.where(far, FAR_PENALTY, 0.0))).sum(1)
    off_course = 1 - (moved.velocity * to_goal).sum(-1) / geo.SPEED
    exits = state.flying & (moved.status == EXITED)
    reward = jnp.where(alert, -penalty - COURSE_PENALTY * off_course, jnp.where(exits, -EXIT_PENALTY, 0.0))

    moved = moved._replace(status=jnp.where(flying, jnp.where(alert, ALERT, CRUISE), moved.status), step=state.step + 1)
    return moved._replace(tally=_count(state, moved, minutes, reward)), minutes, reward


def threats(position: Array, velocity: Array, visible: Array, own_velocity: Array | None = None) -> Array:
    """Minutes to loss of separation [N, N]; the conflict graph is exp(-minutes).

    With `own_velocity`, row i supposes that aircraft i alone changed to it.
    """
    drift = geo.differences(velocity if own_velocity is None else own_velocity, velocity)
    return geo.minutes_to_loss(geo.differences(position, position), drift, geo.pairs_of(visible))


def _alarming(minutes: Array) -> Array:
    return jnp.exp(-minutes).sum(1) > ALERT_THRESHOLD


def _steer(config: AirspaceConfig, state: AirspaceState, action: Array) -> AirspaceState:
    alert, cruise = state.status == ALERT, state.status == CRUISE
    heading = jnp.where(alert, (state.heading + jnp.asarray(geo.TURNS)[action]) % (2 * math.pi), state.heading)
    course = geo.unit(state.goal - state.position)
    steered = geo.SPEED * jnp.where(alert[:, None], geo.direction(heading), course)
    if config.rules != "original":  # which leaves the heading stale during cruise
        heading = jnp.where(cruise, geo.bearing(course), heading)
    return state._replace(heading=heading, velocity=jnp.where(state.flying[:, None], steered, state.velocity))


def _fly(config: AirspaceConfig, state: AirspaceState) -> AirspaceState:
    flying = state.flying
    move = jnp.where(flying[:, None], (state.velocity + state.wind) * geo.STEP_MINUTES, 0.0)
    position = state.position + move
    outside = flying & (jnp.abs(position) > config.size).any(-1)
    remaining = geo.length(state.goal - position)
    arrives = flying & (remaining <= geo.ARRIVAL_RADIUS)
    if config.rules == "original":  # where overshooting a goal at the border is an exit
        arrives &= ~outside
    return state._replace(
        position=jnp.where(arrives[:, None], state.goal, position),
        status=jnp.where(arrives, ARRIVED, jnp.where(outside, EXITED, state.status)),
        tally=state.tally._replace(
            flown=state.tally.flown + geo.length(move), last_hop=jnp.where(arrives, remaining, state.tally.last_hop)
        ),
    )


def _count(before: AirspaceState, after: AirspaceState, minutes: Array, reward: Array) -> Tally:
    tally, flying = after.tally, after.flying
    lost = minutes == 0
    losses = jnp.where(flying, lost.sum(1), 0)
    x, y = geo.differences(after.position, after.position)
    collisions = (geo.pairs_of(flying) & (x * x + y * y <= geo.NMAC_DISTANCE**2)).sum()
    severity = jnp.where(lost, 2.0, jnp.where(minutes < geo.NEAR_MINUTES, 1.0, 0.25) * jnp.exp(-minutes)).sum(1)
    passing = geo.closest_approach(
        geo.differences(before.position, before.position),
        geo.differences(after.velocity, after.velocity),
        0.0,
        geo.STEP_MINUTES,
    )
    return tally._replace(
        had_conflict=tally.had_conflict | (losses > 0),
        closest=jnp.where(geo.pairs_of(before.flying), jnp.minimum(tally.closest, passing), tally.closest),
        conflicts=tally.conflicts + losses.sum() / 2,
        nmac=tally.nmac + collisions / 2,
        severity=tally.severity + jnp.where(after.status == ALERT, severity, 0.0).sum() / 2,
        reward=tally.reward + reward.sum(),
    )
