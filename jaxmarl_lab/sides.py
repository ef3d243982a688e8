"""An env of two teams, from one team's seat."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import Env, EnvSpec, Observation, TimeStep
from envs_native.capabilities import Contest, ResetsInPlace, match_metrics, training_reset
from jaxmarl_lab.losses.masks import keep
from jaxmarl_lab.trees import Carry, PyTree, select, take


def team_rewards(spec: EnvSpec, reward: Array) -> Array:
    """[..., teams] from `reward` [..., agents]."""
    return jnp.stack([spec.team_reward(reward, team) for team in range(spec.num_teams)], -1)


def outcome(env: Env, state: PyTree, returns: Array, team: Array) -> dict[str, Array]:
    """How a game stands for `team`. Where the env keeps no score, the greater of the teams' `returns` [2] leads."""
    if isinstance(env, Contest):
        return env.metrics_for(state, team)
    return env.metrics(state) | match_metrics(returns[team] - returns[1 - team])


class Sides:
    """Takes a timestep apart by team, and puts the teams' actions together. The smaller team gets absent agents."""

    def __init__(self, whole: EnvSpec) -> None:
        self._whole = whole
        self._teams = np.array(whole.teams)
        self._sizes = np.bincount(self._teams)
        members = [np.flatnonzero(self._teams == team) for team in (0, 1)]
        self._members = np.stack([np.resize(own, self._sizes.max()) for own in members])
        self._place = np.array([list(members[team]).index(agent) for agent, team in enumerate(self._teams)])
        self.spec = replace(
            whole,
            num_agents=int(self._sizes.max()),
            features=(int(np.prod(whole.features)) + 1,),
            feature_scale=None,
            teams=None,
            pooling="sum",
        )

    def view(self, timestep: TimeStep, team: Array) -> TimeStep:
        """One team's part. Its features are scaled and flat, and end with the team's number."""
        obs = timestep.obs
        size = jnp.asarray(self._sizes)[team]
        members = jnp.asarray(self._members)[team]
        real = jnp.arange(self.spec.num_agents) < size
        features = (obs.features[members] / jnp.asarray(self._whole.feature_scale or 1.0)).reshape(len(real), -1)
        features = jnp.concatenate([features, jnp.full((len(real), 1), team, features.dtype)], -1)

        def own(reward: Array) -> Array:
            return keep(reward[members], real) / (size if self._whole.pooling == "mean" else 1)

        return TimeStep(
            Observation(features, take(obs.action_mask, members), obs.state, image=take(obs.image, members)),
            own(timestep.reward),
            timestep.present[members] & real,
            timestep.acting[members] & real,
            timestep.terminated[members] | ~real,
            timestep.truncated,
            jax.tree.map(own, timestep.shaping),
        )

    def join(self, actions: Array) -> Array:
        """The env's actions from each team's [2, agents of a side, ...]."""
        return actions[self._teams, self._place]


class Opponent(NamedTuple):
    initial_carry: Callable[[Array], Carry]
    act: Callable[[Array, Array, Carry, TimeStep], tuple[Carry, Array]]
    """(which opponent, key, carry, its view) to (carry, action)."""
    current: Array | int = 0
    """Which opponent a game that begins now is played against, to its end."""


class SingleTeamState(NamedTuple):
    world: PyTree
    seat: Array  # the team of whoever plays this env
    returns: Array  # [2] of the teams
    opponent: Array
    opponent_carry: Carry
    opponent_view: TimeStep


class SingleTeamEnv:
    """An Env of one team, whose `opponent` plays the other. The seats are drawn for each game."""

    def __init__(self, env: Env, opponent: Opponent) -> None:
        self._env = env
        self._opponent = opponent
        self._sides = Sides(env.spec)
        self.spec = self._sides.spec

    def reset(self, key: Array) -> tuple[SingleTeamState, TimeStep]:
        return self._begin(key, *self._env.reset(jax.random.fold_in(key, 0)))

    def reset_training(self, key: Array) -> tuple[SingleTeamState, TimeStep]:
        return self._begin(key, *training_reset(self._env)(jax.random.fold_in(key, 0)))

    def step(self, key: Array, state: SingleTeamState, action: Array) -> tuple[SingleTeamState, TimeStep]:
        key, carry, actions = self._moves(key, state, action)
        return self._go_on(state, carry, *self._env.step(key, state.world, actions))

    def metrics(self, state: SingleTeamState) -> dict[str, Array]:
        return outcome(self._env, state.world, state.returns, state.seat)

    def _moves(self, key: Array, state: SingleTeamState, action: Array) -> tuple[Array, Carry, Array]:
        key, opponent_key = jax.random.split(key)
        carry, answer = self._opponent.act(state.opponent, opponent_key, state.opponent_carry, state.opponent_view)
        actions = jnp.stack([action, answer])
        return key, carry, self._sides.join(jnp.where(state.seat == 0, actions, actions[::-1]))

    def _begin(self, key: Array, world: PyTree, timestep: TimeStep) -> tuple[SingleTeamState, TimeStep]:
        seat = jax.random.bernoulli(jax.random.fold_in(key, 1)).astype(jnp.int32)
        carry = self._opponent.initial_carry(jax.random.fold_in(key, 2))
        opponent = jnp.int32(self._opponent.current)
        state = SingleTeamState(world, seat, jnp.zeros(2), opponent, carry, self._sides.view(timestep, 1 - seat))
        return state, self._sides.view(timestep, seat)

    def _go_on(
        self, state: SingleTeamState, carry: Carry, world: PyTree, timestep: TimeStep
    ) -> tuple[SingleTeamState, TimeStep]:
        returns = state.returns + team_rewards(self._env.spec, timestep.reward)
        view = self._sides.view(timestep, 1 - state.seat)
        state = state._replace(world=world, returns=returns, opponent_carry=carry, opponent_view=view)
        return state, self._sides.view(timestep, state.seat)


class HostedSingleTeamEnv(SingleTeamEnv):
    """For a simulator outside JAX."""

    def step_or_reset(
        self, key: Array, state: SingleTeamState, action: Array, reset: Array
    ) -> tuple[SingleTeamState, TimeStep]:
        assert isinstance(self._env, ResetsInPlace)
        key, carry, actions = self._moves(key, state, action)
        after = self._env.step_or_reset(key, state.world, actions, reset)
        return select(reset, self._begin(key, *after), self._go_on(state, carry, *after))


def single_team(env: Env, opponent: Opponent) -> SingleTeamEnv:
    return (HostedSingleTeamEnv if isinstance(env, ResetsInPlace) else SingleTeamEnv)(env, opponent)
