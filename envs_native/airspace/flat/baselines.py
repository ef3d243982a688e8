"""Scripted controllers."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.flat.rules import AirspaceState
from envs_native.airspace.vector import Vector
from envs_native.api import TimeStep

HORIZON_MINUTES = 4.0


def hold(key: Array, state: AirspaceState, timestep: TimeStep) -> Array:
    """Never turn."""
    return jnp.full(state.status.shape, geo.TURNS.index(0.0))


def look_ahead(key: Array, state: AirspaceState, timestep: TimeStep) -> Array:
    """Take the turn that best trades staying on course against passing close, if nobody else turns."""
    offset = geo.relative(state.seen, state.seen)
    to_goal = (state.destination - state.seen).unit()

    def cost(turn: Array) -> Array:
        ahead = state.facing.turned(Vector.towards(turn))
        drift = geo.relative(state.track * geo.SPEED, ahead * geo.SPEED)
        miss = jnp.sqrt(geo.closest_approach(offset, drift, geo.STEP_MINUTES, HORIZON_MINUTES))
        intrusion = jnp.where(geo.pairs_of(state.flying), jnp.maximum(2 * geo.SEPARATION - miss, 0.0), 0.0)
        off_course = 1 - ahead.dot(to_goal)
        return off_course + geo.total(intrusion**2)

    return jax.vmap(cost)(jnp.asarray(geo.TURNS)).argmin(0)
