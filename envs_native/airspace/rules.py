"""How aircraft move, when they are in alert, and what they are paid. Nothing here is random."""

import math
from functools import partial
from typing import NamedTuple

import jax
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
    closest: Array  # pair table: squared least distance so far, between samples too; inf on the diagonal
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


class Threats(NamedTuple):
    """The conflict graph."""

    minutes: Array  # pair table: time to loss of separation, at most 0 once it is lost
    weight: Array  # pair table: exp(-minutes), at most 1
    load: Array  # [N] each aircraft's total weight


class _Partners(NamedTuple):
    """How many others each aircraft has in each class, [N]. A class includes those below it."""

    far: Array
    near: Array
    lost: Array
    colliding: Array


def begin(start: Array, goal: Array, wind: Array, spawn_failed: Array) -> tuple[AirspaceState, Threats]:
    """The first state of an episode."""
    count = len(start)
    velocity = geo.SPEED * geo.unit(goal - start)
    threats = find_threats(start, velocity, jnp.ones(count, bool), velocity)
    zero, zeros = jnp.zeros((), start.dtype), jnp.zeros(count, start.dtype)
    closest = jnp.full_like(threats.minutes, jnp.inf)
    state = AirspaceState(
        position=start,
        velocity=velocity,
        heading=geo.bearing(velocity),
        status=jnp.where(threats.load > ALERT_THRESHOLD, ALERT, CRUISE).astype(jnp.int32),
        start=start,
        goal=goal,
        wind=wind,
        seen=start,
        step=jnp.zeros((), jnp.int32),
        spawn_failed=spawn_failed,
        tally=Tally(zeros, zeros, jnp.zeros(count, bool), closest, zero, zero, zero, zero),
    )
    return state, threats


def advance(config: AirspaceConfig, state: AirspaceState, action: Array) -> tuple[AirspaceState, Threats, Array]:
    """One step: the new state, its conflict graph and the reward [N]."""
    moved = _fly(config, _steer(config, state, action))
    flying = moved.flying
    # The published simulator shows aircraft that left on an earlier step, frozen where they were.
    visible = flying | (state.status == EXITED) if config.rules == "original" else flying
    to_goal = geo.unit(moved.goal - moved.position)
    find = partial(find_threats, moved.position, moved.velocity, visible)
    if config.rules == "safe":  # an alert also lasts while turning back to the goal would raise a new one
        both = jax.vmap(find)(jnp.stack([moved.velocity, geo.SPEED * to_goal]))
        threats = Threats(*(part[0] for part in both))
        load = jnp.where(state.status == ALERT, both.load.max(0), threats.load)
    else:
        threats = find(moved.velocity)
        load = threats.load
    alert = flying & (load > ALERT_THRESHOLD)

    far, near, lost, _ = partners = _count_partners(moved, threats)
    penalty = LOSS_PENALTY * lost + NEAR_PENALTY * (near - lost) + FAR_PENALTY * (far - near)
    off_course = 1 - (moved.velocity * to_goal).sum(-1) / geo.SPEED
    exits = state.flying & (moved.status == EXITED)
    reward = jnp.where(alert, -penalty - COURSE_PENALTY * off_course, jnp.where(exits, -EXIT_PENALTY, 0.0))

    moved = moved._replace(status=jnp.where(flying, jnp.where(alert, ALERT, CRUISE), moved.status), step=state.step + 1)
    return moved._replace(tally=_tally(state, moved, threats, partners, reward)), threats, reward


def find_threats(position: Array, velocity: Array, visible: Array, own_velocity: Array) -> Threats:
    """The conflict graph as each aircraft would find it if it alone flew at its `own_velocity`."""
    offset, drift = geo.offsets(position), geo.drifts(own_velocity, velocity)
    minutes = geo.minutes_to_loss(offset, drift, geo.pairs_of(visible))
    weight = jnp.exp(-jnp.maximum(minutes, 0.0))
    return Threats(minutes, weight, geo.total(weight))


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


def _count_partners(state: AirspaceState, threats: Threats) -> _Partners:
    # Pairs are classed by time, not by weight: XLA flushes exp(-t) to zero before the far limit.
    minutes = threats.minutes
    colliding = (minutes <= geo.NMAC_DISTANCE**2 - geo.SEPARATION**2) & state.flying[:, None]
    return _Partners(
        *geo.counts(minutes < geo.FAR_MINUTES, minutes < geo.NEAR_MINUTES), *geo.counts(minutes <= 0, colliding)
    )


def _tally(before: AirspaceState, after: AirspaceState, threats: Threats, partners: _Partners, reward: Array) -> Tally:
    tally = after.tally
    losses = jnp.where(after.flying, partners.lost, 0)
    # A quarter of the weight of a far pair, all of a near one's, and 2 for a pair that has lost separation.
    near_load = geo.total(jnp.where(threats.minutes < geo.NEAR_MINUTES, threats.weight, 0.0))
    severity = 0.25 * threats.load + 0.75 * near_load + losses
    passing = geo.closest_approach(
        geo.offsets(before.position),
        geo.drifts(after.velocity, after.velocity),
        0.0,
        geo.STEP_MINUTES,
    )
    return tally._replace(
        had_conflict=tally.had_conflict | (losses > 0),
        closest=jnp.where(geo.pairs_of(before.flying), jnp.minimum(tally.closest, passing), tally.closest),
        conflicts=tally.conflicts + losses.sum() / 2,
        nmac=tally.nmac + partners.colliding.sum(where=after.flying) / 2,
        severity=tally.severity + severity.sum(where=after.status == ALERT) / 2,
        reward=tally.reward + reward.sum(),
    )
