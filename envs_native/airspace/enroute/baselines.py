"""Scripted controllers of the en-route twin."""

import jax.numpy as jnp
from jax import Array

from envs_native.airspace.enroute import autopilot, observe
from envs_native.airspace.enroute.mvp import LeftToMvp
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.api import TimeStep


def hold(key: Array, state: EnrouteState, timestep: TimeStep) -> Array:
    """Keep to the flight plan."""
    return jnp.full(state.status.shape, autopilot.RESUME)


def look_ahead(key: Array, state: EnrouteState, timestep: TimeStep) -> Array:
    """Take the turn that best trades staying on course against passing close, if nobody else turns."""
    features = timestep.obs.features
    turns = observe.PROBED_TURNS[: len(autopilot.HEADINGS)]
    closeness, urgency = (
        features[:, first : first + len(turns)]
        for first in (observe.OWN_FEATURES, observe.OWN_FEATURES + len(observe.PROBED_TURNS))
    )
    on_course = features[:, :1] * jnp.cos(turns) + features[:, 1:2] * jnp.sin(turns)
    return (closeness**2 + urgency - on_course).argmin(1)


def mvp(key: Array, state: EnrouteState, timestep: TimeStep) -> LeftToMvp:
    """BlueSky's own resolver there, and ours after it in the twin."""
    return LeftToMvp()
