"""Flights come into slots, wait there until their time, and leave them."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import motion, pairs
from envs_native.airspace.enroute.flights import NEVER, Flights
from envs_native.airspace.enroute.motion import Aircraft, Clearance
from envs_native.airspace.enroute.state import EMPTY, WAITING, Conditions, EnrouteState, no_progress, no_tally
from envs_native.trees import select


def first_state(flights: Flights, conditions: Conditions, curved: bool) -> EnrouteState:
    count = len(flights.entry)
    aircraft = _inbound(flights, conditions, jnp.zeros(count), curved)
    state = EnrouteState(
        aircraft=aircraft,
        cleared=Clearance(aircraft.heading, aircraft.speed, aircraft.altitude, flights.stages.rate[:, 0]),
        status=jnp.where(flights.entry < NEVER, WAITING, EMPTY).astype(jnp.int32),
        flights=flights,
        progress=no_progress(count),
        conditions=conditions,
        seen=flights.start,
        step=jnp.zeros((), jnp.int32),
        admitted=jnp.asarray(count, jnp.int32),
        marks=pairs.no_marks(count),
        tally=no_tally(count),
        ticket=jnp.zeros((), jnp.uint32),
    )
    return enter(state, jnp.zeros(count, bool), curved)


def is_free(status: Array) -> Array:
    return (status == geo.ARRIVED) | (status == geo.EXITED) | (status == EMPTY)


def next_numbers(state: EnrouteState, free: Array) -> tuple[Array, Array]:
    """The flight that each of the `free` slots is offered, in the order of their entries, and whether there is one."""
    numbers = state.admitted + jnp.cumsum(free, dtype=jnp.int32) - 1
    total = state.conditions.flights
    return numbers, free & ((numbers < total) | (total == 0))


def admit(state: EnrouteState, offered: Flights, taken: Array) -> EnrouteState:
    """Put `offered` [N] into the slots `taken`. A flight whose time has passed enters now, and is late."""
    late = jnp.maximum(state.step * geo.STEP_SECONDS - offered.entry, 0)
    offered = offered._replace(entry=offered.entry + late)
    fresh = no_progress(len(taken))._replace(delay=late / 60)
    return state._replace(
        status=jnp.where(taken, WAITING, state.status),
        flights=jax.vmap(select)(taken, offered, state.flights),
        progress=select(taken, fresh, state.progress),
        admitted=state.admitted + taken.sum(dtype=jnp.int32),
        marks=pairs.unmarked(state.marks, taken),
        tally=state.tally._replace(late=state.tally.late + (taken & (late > 0))),
    )


def enter(state: EnrouteState, moved: Array, curved: bool) -> EnrouteState:
    """Line up the waiting aircraft that have not `moved` yet, and let in those whose time has come."""
    waiting = state.status == WAITING
    enters = waiting & (state.age >= 0)
    return state._replace(
        aircraft=select(waiting & ~moved, _inbound(state.flights, state.conditions, state.age, curved), state.aircraft),
        status=jnp.where(enters, geo.CRUISE, state.status),
        tally=state.tally._replace(entered=state.tally.entered + enters),
    )


def _inbound(flights: Flights, conditions: Conditions, age: Array, curved: bool) -> Aircraft:
    """Straight and level towards its start, which it reaches at its time."""
    speed = flights.stages.speed[:, 0]
    heading = motion.heading_for(flights.track, speed, conditions.wind)
    minutes = jnp.maximum(age, -60.0) * motion.map_scale(flights.start, curved)
    place = flights.start + (heading * speed + conditions.wind) * minutes
    return Aircraft(place, heading, speed, flights.altitude, jnp.zeros_like(speed))
