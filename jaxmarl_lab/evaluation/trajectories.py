"""Test episodes step by step, to look into."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Box, TimeStep
from jaxmarl_lab import keys
from jaxmarl_lab.algos import Algorithm
from jaxmarl_lab.evaluation.episodes import Controller, EpisodeRunner
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.trees import Carry, Params, PyTree, take


class Episode(NamedTuple):
    """One episode of T steps, as numpy arrays."""

    state: PyTree  # [T + 1] the env's
    timestep: TimeStep  # [T + 1]
    action: np.ndarray  # [T, agents, ...]
    attention: np.ndarray | None  # [T, layers, heads, agents, agents] how much of row's attention goes to column


def record(algorithm: Algorithm, params: Params, episodes: int, episode_seed: int) -> list[Episode]:
    """The first `episodes` of a set of test episodes, in which one seed's `params` act for every agent."""
    runner = EpisodeRunner(algorithm.env, _noting_actions(algorithm), episodes)
    recorded = []
    attend = jax.jit(lambda carry, timestep: algorithm.attention(params, carry, timestep))
    with simulator_session(algorithm.env):
        for games in runner.trace_games(take(params, None), keys.TEST, episode_seed, episodes):
            ((carry, action),) = games.carry
            weights = [attend(*take((carry, games.timestep), step)) for step in range(len(action) - 1)]
            attention = None if weights[0] is None else np.stack(weights)
            recorded.append(Episode(games.state, games.timestep, action[1:], attention))
    return recorded


def _noting_actions(algorithm: Algorithm) -> Controller:
    """Its carry is the algorithm's, and the last action."""
    agents = algorithm.env.spec.num_agents
    space = algorithm.env.spec.action
    blank = jnp.zeros((agents, space.size)) if isinstance(space, Box) else jnp.zeros(agents, jnp.int32)

    def act(params: Params, keys: Array, carry: Carry, state: PyTree, timestep: TimeStep) -> tuple[Carry, Array]:
        carry, action = algorithm.act_batch(params, keys, carry[0], timestep)
        return (carry, action.astype(blank.dtype)), action

    return Controller(lambda key: (algorithm.initial_carry(key), blank), act)
