"""Flying whole episodes of the en-route airspace in tests."""

from functools import cache
from pathlib import Path

import jax
import numpy as np

from envs_native.airspace.enroute.autopilot import RESUME
from envs_native.airspace.geometry import ALERT
from jaxmarl_lab import make_env
from jaxmarl_lab.runtime import compiling

KEY = jax.random.key(0)


def scenario(text, name="traffic.csv", **settings):
    Path(name).write_text(text)
    return make_env("airspace", scenario=Path(name).absolute(), **settings)


@cache
def compiled(env):
    return compiling.jit(env.reset, hot=False), compiling.jit(env.step, hot=False)


def fly(env, policy=None, steps=10**6, first=None, in_alert=False):
    """The states and timesteps from the reset on, and the last metrics. With `in_alert`, all obey the policy."""
    reset, step = compiled(env)
    moments = [first or reset(KEY)]
    while len(moments) <= steps and not np.asarray(moments[-1][1].done):
        state, timestep = moments[-1]
        action = policy(KEY, state, timestep) if policy else np.full(env.spec.num_agents, RESUME)
        if in_alert:
            state = state._replace(status=np.where(state.flying, ALERT, state.status))
        moments.append(step(jax.random.fold_in(KEY, len(moments)), state, action))
    states, timesteps = jax.tree.map(lambda *leaves: np.stack(leaves), *moments)
    return states, timesteps, {name: float(value) for name, value in jax.jit(env.metrics)(moments[-1][0]).items()}


def steering(*actions):
    """A policy that gives all aircraft these actions, one for each step, and then the last for ever."""
    return lambda key, state, timestep: np.full(len(state.status), actions[min(int(state.step), len(actions) - 1)])
