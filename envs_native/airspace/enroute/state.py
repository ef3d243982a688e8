"""The state of an en-route episode. Aircraft sit in N slots, and a slot that falls free takes the next flight."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute.flights import Flights
from envs_native.airspace.enroute.motion import Aircraft, Clearance
from envs_native.airspace.geometry import ALERT, CRUISE
from envs_native.airspace.vector import Vector

WAITING, EMPTY = range(ALERT + 1, ALERT + 3)  # beside the statuses of the flat world


class Conditions(NamedTuple):
    """What holds for a whole episode, []."""

    wind: Vector  # NM a minute
    noise: Array  # NM of error on the positions that are seen
    pace: Array  # the traffic's usual speed over 450 kt. Slower traffic is looked ahead for longer, and as far
    flights: Array  # how many it has; 0 if they have no end
    spawn_failed: Array


class Progress(NamedTuple):
    """Of the flight in each slot, [N]."""

    leg: Array
    steered: Array  # it has left its own navigation
    speed_offset: Array  # from its plan, NM a minute
    level_offset: Array  # ft
    resolving: Array  # minutes for which MVP will go on steering it
    flown: Array  # NM
    delay: Array  # minutes
    lost: Array  # it has been without separation


class Tally(NamedTuple):
    """Totals over the flights that each slot has had, [N]. The two of a pair share what it counts."""

    pairs: Array
    entry_pairs: Array
    conflicts: Array
    nmac_pairs: Array
    nmac: Array
    severity: Array
    closest: Array  # squared
    minutes: Array  # in the air
    manoeuvres: Array
    entered: Array
    late: Array  # flights that found no free slot in time
    exited: Array
    arrived: Array
    # Over those that arrived:
    deviation: Array
    delay: Array
    off_level: Array
    # Over those of them that kept their separation:
    clean: Array
    clean_deviation: Array
    reward: Array


class EnrouteState(NamedTuple):
    """Vectors and arrays are [N], unless marked."""

    aircraft: Aircraft
    cleared: Clearance  # for the last step
    status: Array  # CRUISE, ALERT, ARRIVED, EXITED, WAITING or EMPTY
    flights: Flights
    progress: Progress
    conditions: Conditions
    seen: Vector  # the places that policies are shown
    step: Array  # []
    admitted: Array  # [] flights that have been given a slot
    marks: Array  # of `pairs`: those that have lost separation
    tally: Tally
    ticket: Array  # [] by which an outside simulator knows this state

    @property
    def flying(self) -> Array:
        return (self.status == CRUISE) | (self.status == ALERT)

    @property
    def age(self) -> Array:
        """[N] minutes since each entry, which is negative before it."""
        return (self.step[..., None] * geo.STEP_SECONDS - self.flights.entry) / 60

    @property
    def moving(self) -> Array:
        """[N] flying, or about to enter within the next step."""
        return self.flying | ((self.status == WAITING) & (self.age > -geo.STEP_MINUTES + 1e-3))

    @property
    def position(self) -> Array:
        """[N, 2] in NM."""
        return self.aircraft.place.stacked()

    @property
    def altitude(self) -> Array:
        """[N] in ft."""
        return self.aircraft.altitude

    @property
    def velocity(self) -> Array:
        """[N, 2] through the air, in NM a minute."""
        return (self.aircraft.heading * self.aircraft.speed).stacked()

    @property
    def heading(self) -> Array:
        """[N] in radians."""
        return self.aircraft.heading.bearing()

    @property
    def start(self) -> Array:
        """[N, 2] in NM."""
        return self.flights.start.stacked()

    @property
    def goal(self) -> Array:
        """[N, 2] in NM."""
        return self.flights.goal.stacked()


def no_progress(count: int) -> Progress:
    zeros = jnp.zeros(count)
    nobody = jnp.zeros(count, bool)
    return Progress(jnp.zeros(count, jnp.int32), nobody, zeros, zeros, zeros, zeros, zeros, nobody)


def no_tally(count: int) -> Tally:
    return Tally(*[jnp.zeros(count)] * len(Tally._fields))._replace(closest=jnp.full(count, jnp.inf, float))
