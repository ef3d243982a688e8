"""What the value-based learners differ by: how agents' values become the value that learns from the reward.

Each maps a `Team` and its `action` [..., agents] to [..., 1] for a team's value, or [..., agents] for one each.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab import losses
from jaxmarl_lab.losses.masks import keep
from jaxmarl_lab.networks.interface import beside, with_index
from jaxmarl_lab.networks.layers import MLP, ActionValues, Linear
from jaxmarl_lab.trees import PyTree

MAX_EXPONENT = 6.0  # of QPLEX's weight on an advantage


class Team(NamedTuple):
    q: Array  # [..., agents, actions]
    states: PyTree  # [..., agents, D] inside the agents' network
    present: Array  # [..., agents]
    state: Array  # [..., S] of the env
    available: Array | None = None  # like `q`
    attention: Array | None = None  # as in `Outputs`


class Independent(nn.Module):
    def __call__(self, team: Team, action: Array) -> Array:
        return losses.chosen(team.q, action)


class Sum(nn.Module):
    def __call__(self, team: Team, action: Array) -> Array:
        return losses.vdn_mix(losses.chosen(team.q, action), team.present)[..., None]


class Monotonic(nn.Module):
    """QMIX: hypernetworks turn the state into the mixer's weights. Their first layers are one product."""

    embedding: int
    hidden: int  # of the hypernetworks for the two weight arrays; 0 makes them linear

    @nn.compact
    def __call__(self, team: Team, action: Array) -> Array:
        size = self.embedding
        agents = action.shape[-1]
        first, second = (self.hidden, self.hidden) if self.hidden else (agents * size, size)
        joined = Linear(2 * size + first + second, name="state")(team.state)
        b1, b2, w1, w2 = jnp.split(joined, [size, 2 * size, 2 * size + first], -1)
        if self.hidden:
            w1 = Linear(agents * size, name="w1")(nn.relu(w1))
            w2 = Linear(size, name="w2")(nn.relu(w2))
        w1 = w1.reshape(*action.shape, size)
        b2 = Linear(1, name="b2")(nn.relu(b2))[..., 0]
        # So that it starts near VDN's sum. A larger gain inflates the targets, and it learns to ignore the agents.
        w1 = 1 + w1
        w2 = (1 + w2) / size
        return losses.qmix_mix(losses.chosen(team.q, action), w1, b1, w2, b2, team.present)[..., None]


class Duplex(nn.Module):
    """QPLEX: the state scales and shifts each agent's values, and with the joint action weighs its advantage.

    That weight is an exponential. The paper's product of sigmoids grows too slowly to get past a tie of two actions.
    """

    hidden: int

    @nn.compact
    def __call__(self, team: Team, action: Array) -> Array:
        agents = action.shape[-1]
        of_state = MLP((self.hidden, 2 * agents), starts_at_zero=True, name="state")(team.state)
        weight, bias = jnp.split(of_state, 2, -1)
        moves = keep(jax.nn.one_hot(action, team.q.shape[-1]), team.present).reshape(*action.shape[:-1], -1)
        joint = jnp.concatenate([team.state, moves], -1)
        exponent = MLP((self.hidden, self.hidden, agents), starts_at_zero=True, name="importance")(joint)
        importance = jnp.exp(MAX_EXPONENT * jnp.tanh(exponent / MAX_EXPONENT))
        taken = losses.chosen(team.q, action)
        best = losses.chosen(team.q, losses.greedy_action(team.q, team.available))
        return losses.qplex_mix(taken, best, jnp.abs(1 + weight), bias, importance, team.present)[..., None]


class _Encoded(nn.Module):
    """Two layers as wide as their input, or `least` if that is more; zero for an absent agent."""

    least: int = 0

    @nn.compact
    def __call__(self, rows: Array, present: Array) -> Array:
        return keep(MLP((max(self.least, rows.shape[-1]),) * 2)(keep(rows, present)), present)


class StateValue(nn.Module):
    """QTRAN's V [...], the gap between the joint value and the agents' sum."""

    hidden: int

    @nn.compact
    def __call__(self, team: Team) -> Array:
        pooled = _Encoded()(team.states, team.present).sum(-2)
        return MLP((self.hidden, self.hidden, 1))(jnp.concatenate([team.state, pooled], -1))[..., 0]


class Joint(nn.Module):
    """QTRAN's joint value, which is not made of the agents' values at all."""

    hidden: int

    @nn.compact
    def __call__(self, team: Team, action: Array) -> Array:
        moves = jnp.concatenate([team.states, jax.nn.one_hot(action, team.q.shape[-1])], -1)
        pooled = _Encoded()(moves, team.present).sum(-2)
        return MLP((self.hidden, self.hidden, 1))(jnp.concatenate([team.state, pooled], -1))


class Counterfactual(nn.Module):
    """QTRAN-alt's joint value, as each agent sees it."""

    hidden: int

    def __call__(self, team: Team, action: Array) -> Array:
        return losses.chosen(self.alternatives(team, action), action)

    @nn.compact
    def alternatives(self, team: Team, action: Array) -> Array:
        """[..., agents, actions]: the joint value of each action of each agent, while the others keep to `action`."""
        count = team.q.shape[-1]
        # With only as many units as actions, one that dies can hide an action for good.
        moves = _Encoded(self.hidden // 2)(jax.nn.one_hot(action, count), team.present)
        shared = jnp.concatenate([team.state, _Encoded()(team.states, team.present).sum(-2)], -1)
        rows = beside(shared, with_index(moves.sum(-2, keepdims=True) - moves))
        return ActionValues(self.hidden, count)(rows)
