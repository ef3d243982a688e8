"""How aircraft move, when they are in alert, and their rewards. Nothing here is random."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.geometry import ALERT, ARRIVED, CRUISE, EXITED
from envs_native.airspace.vector import Vector, where

ALERT_THRESHOLD = 0.05
EXIT_PENALTY = 10.0
FAR_PENALTY = 0.25
NEAR_PENALTY = 1.0
LOSS_PENALTY = 10.0
COURSE_PENALTY = 0.5


class Tally(NamedTuple):
    """Running totals of an episode, for each aircraft [N]. The two of a pair share what it counts."""

    flown: Array  # NM over the ground, with no final hop to the goal
    last_hop: Array  # NM from where the aircraft was counted as arrived to its goal
    conflicts: Array  # pair-steps without separation
    nmac: Array  # pair-steps in a near mid-air collision
    severity: Array
    reward: Array
    closest: Array  # pair table: squared least distance so far, between samples too; inf on the diagonal


class AirspaceState(NamedTuple):
    """Vectors and arrays are [N], unless marked."""

    place: Vector
    track: Vector  # the unit vector of flight through the air
    facing: Vector  # the unit vector that the next turn starts from
    status: Array  # CRUISE, ARRIVED, EXITED or ALERT
    origin: Vector
    destination: Vector
    wind: Vector  # [] NM a minute
    seen: Vector  # the places that policies are shown
    step: Array  # []
    spawn_failed: Array  # [] some aircraft found no free place and was put too close to another
    tally: Tally

    @property
    def flying(self) -> Array:
        return (self.status == CRUISE) | (self.status == ALERT)

    @property
    def position(self) -> Array:
        """[N, 2] in NM."""
        return self.place.stacked()

    @property
    def velocity(self) -> Array:
        """[N, 2] through the air, in NM a minute."""
        return geo.SPEED * self.track.stacked()

    @property
    def heading(self) -> Array:
        """[N] in radians."""
        return self.facing.bearing()

    @property
    def start(self) -> Array:
        """[N, 2] in NM."""
        return self.origin.stacked()

    @property
    def goal(self) -> Array:
        """[N, 2] in NM."""
        return self.destination.stacked()


class Threats(NamedTuple):
    """The conflict graph."""

    minutes: Array  # pair table: time until the pair is within the alert radius, at most 0 once it is
    weight: Array  # pair table: exp(-minutes), at most 1
    load: Array  # [N] each aircraft's total weight


class _Partners(NamedTuple):
    """How many others each aircraft has in each class, [N]. A class includes those below it."""

    far: Array
    near: Array
    inside: Array  # the alert radius
    lost: Array
    colliding: Array


def begin(
    config: AirspaceConfig, origin: Vector, destination: Vector, wind: Vector, spawn_failed: Array
) -> tuple[AirspaceState, Threats]:
    """The first state of an episode."""
    count = len(origin.x)
    track = (destination - origin).unit()
    threats = find_threats(config, origin, track, jnp.ones(count, bool), track)
    zeros = jnp.zeros_like(track.x)
    closest = jnp.full_like(threats.minutes, jnp.inf)
    state = AirspaceState(
        place=origin,
        track=track,
        facing=Vector(jnp.where(track.dot(track) > 0, track.x, 1.0), track.y),
        status=jnp.where(threats.load > ALERT_THRESHOLD, ALERT, CRUISE).astype(jnp.int32),
        origin=origin,
        destination=destination,
        wind=wind,
        seen=origin,
        step=jnp.zeros((), jnp.int32),
        spawn_failed=spawn_failed,
        tally=Tally(zeros, zeros, zeros, zeros, zeros, zeros, closest),
    )
    return state, threats


def advance(config: AirspaceConfig, state: AirspaceState, action: Array) -> tuple[AirspaceState, Threats, Array]:
    """One step: the new state, its conflict graph and the reward [N]."""
    moved = _fly(config, _steer(config, state, action))
    flying = moved.flying
    # The published simulator shows aircraft that left on an earlier step, frozen where they were.
    visible = flying | (state.status == EXITED) if config.rules == "original" else flying
    # Widened before it is divided, or XLA would redo the widening for every pair.
    homeward = (moved.destination - moved.place).map(geo.widen).unit()
    find = partial(find_threats, config, moved.place, moved.track, visible)
    threats = find(moved.track)
    alert = threats.load > ALERT_THRESHOLD
    if config.rules == "safe":  # an alert also lasts while turning back to the goal would raise a new one
        alert |= (state.status == ALERT) & (find(homeward).load > ALERT_THRESHOLD)
    alert &= flying

    partners = _count_partners(config, moved, threats)
    only_near = partners.near - partners.inside
    only_far = partners.far - partners.near
    penalty = LOSS_PENALTY * partners.inside + NEAR_PENALTY * only_near + FAR_PENALTY * only_far
    off_course = 1 - moved.track.dot(homeward[: len(flying)])
    exits = state.flying & (moved.status == EXITED)
    reward = jnp.where(alert, -penalty - COURSE_PENALTY * off_course, jnp.where(exits, -EXIT_PENALTY, 0.0))

    status = jnp.where(flying, jnp.where(alert, ALERT, CRUISE), moved.status)
    moved = moved._replace(status=status, step=state.step + 1)
    place = where(status == ARRIVED, moved.destination, moved.place)
    tally = _tally(state, moved, threats, partners, reward)
    return moved._replace(place=place, tally=tally), threats, reward


def find_threats(config: AirspaceConfig, place: Vector, track: Vector, visible: Array, own_track: Vector) -> Threats:
    """The conflict graph as each aircraft would find it if it alone flew along its `own_track`."""
    offset = geo.relative(place, place)
    drift = geo.relative(track * geo.SPEED, own_track * geo.SPEED)
    minutes = geo.minutes_to_loss(offset, drift, geo.pairs_of(visible), config.alert_radius)
    weight = geo.conflict_weight(minutes)
    return Threats(minutes, weight, geo.total(weight))


def _steer(config: AirspaceConfig, state: AirspaceState, action: Array) -> AirspaceState:
    alert = state.status == ALERT
    cruise = state.status == CRUISE
    turn = Vector(jnp.ones(()), jnp.zeros(()))
    for choice, angle in enumerate(geo.TURNS):  # a gather would not be vectorised
        turn = where(action == choice, Vector.towards(jnp.asarray(angle)), turn)
    steered = where(alert, state.facing.turned(turn), state.destination - state.place).unit()
    # The published simulator leaves the heading stale during cruise.
    facing = where(alert if config.rules == "original" else alert | cruise, steered, state.facing)
    return state._replace(facing=facing, track=where(state.flying, steered, state.track))


def _fly(config: AirspaceConfig, state: AirspaceState) -> AirspaceState:
    flying = state.flying
    move = (state.track * geo.SPEED + state.wind) * jnp.where(flying, geo.STEP_MINUTES, 0.0)
    place = state.place + move
    outside = flying & (jnp.maximum(jnp.abs(place.x), jnp.abs(place.y)) > config.size)
    remaining = (state.destination - place).length()
    arrives = flying & (remaining <= geo.ARRIVAL_RADIUS)
    if config.rules == "original":  # where overshooting a goal at the border is an exit
        arrives &= ~outside
    status = jnp.where(arrives, ARRIVED, jnp.where(outside, EXITED, state.status))
    flown = state.tally.flown + move.length()
    last_hop = jnp.where(arrives, remaining, state.tally.last_hop)
    return state._replace(place=place, status=status, tally=state.tally._replace(flown=flown, last_hop=last_hop))


def _count_partners(config: AirspaceConfig, state: AirspaceState, threats: Threats) -> _Partners:
    minutes = threats.minutes
    inside = config.alert_radius**2
    lost = minutes <= config.loss_radius**2 - inside
    colliding = minutes <= jnp.where(state.flying, geo.NMAC_DISTANCE**2 - inside, -jnp.inf)[:, None]
    classes = minutes < geo.FAR_MINUTES, minutes < geo.NEAR_MINUTES, minutes <= 0, lost, colliding
    return _Partners(*geo.counts(*classes))


def _tally(before: AirspaceState, after: AirspaceState, threats: Threats, partners: _Partners, reward: Array) -> Tally:
    tally = after.tally
    losses = jnp.where(after.flying, partners.lost, 0)
    # A quarter of the weight of a far pair, all of a near one's, and 2 for a pair that has lost separation.
    near_load = 0.5 * partners.near + geo.total_above_half(threats.weight)
    severity = 0.25 * threats.load + 0.75 * near_load + losses
    velocity = after.track * geo.SPEED
    offset = geo.relative(after.place, after.place)
    drift = geo.relative(velocity, velocity)
    passing = geo.closest_approach(offset, drift, -geo.STEP_MINUTES, 0.0)
    return tally._replace(
        closest=jnp.where(geo.pairs_of(before.flying), jnp.minimum(tally.closest, passing), tally.closest),
        conflicts=tally.conflicts + losses / 2,
        nmac=tally.nmac + jnp.where(after.flying, partners.colliding, 0) / 2,
        severity=tally.severity + jnp.where(after.status == ALERT, severity, 0.0) / 2,
        reward=tally.reward + reward,
    )
