"""Scripted controllers."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.airspace import geometry as geo
from envs_native.airspace.rules import AirspaceState
from envs_native.api import TimeStep

HORIZON_MINUTES = 4.0


def hold(key: Array, state: AirspaceState, timestep: TimeStep) -> Array:
    """Never turn."""
    return jnp.full(state.status.shape, geo.TURNS.index(0.0))


def look_ahead(key: Array, state: AirspaceState, timestep: TimeStep) -> Array:
    """Take the turn that best trades staying on course against passing close, if nobody else turns."""
    offset = geo.offsets(state.seen)
    to_goal = geo.unit(state.goal - state.seen)

    def cost(turn: Array) -> Array:
        ahead = geo.direction(state.heading + turn)
        drift = geo.drifts(geo.SPEED * ahead, state.velocity)
        miss = jnp.sqrt(geo.closest_approach(offset, drift, geo.STEP_MINUTES, HORIZON_MINUTES))
        intrusion = jnp.where(geo.pairs_of(state.flying), jnp.maximum(2 * geo.SEPARATION - miss, 0.0), 0.0)
        return 1 - (ahead * to_goal).sum(-1) + geo.total(intrusion**2)

    return jax.vmap(cost)(jnp.asarray(geo.TURNS)).argmin(0)
