"""Each agent's distribution over its actions. Leaves are [..., agents, actions], and results [..., agents]."""

import math
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import pick_action
from jaxmarl_lab import losses

NEVER = -1e9


class Distribution(Protocol):
    """A pytree. `sample` is called for one env copy."""

    def sample(self, key: Array) -> Array: ...

    def mode(self) -> Array: ...

    def log_prob(self, action: Array) -> Array: ...

    def entropy(self) -> Array: ...


class Draws(Protocol):
    """A source of random numbers, such as `numpy.random`."""

    def standard_normal(self, size: tuple[int, ...]) -> Array: ...

    def random(self, size: tuple[int, ...]) -> Array: ...


class Categorical(NamedTuple):
    log_p: Array

    @classmethod
    def of(cls, logits: Array, available: Array | None, epsilon: Array | None = None) -> Self:
        """The softmax over the available actions, of which a share `epsilon` is spread evenly over them."""
        available = jnp.ones(logits.shape, bool) if available is None else available
        if epsilon is None:
            return cls(jax.nn.log_softmax(jnp.where(available, logits, NEVER)))
        probability = losses.masked_policy(logits, available, epsilon)
        return cls(jnp.where(probability > 0, jnp.log(jnp.maximum(probability, 1e-15)), NEVER))

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.log_p)

    def mode(self) -> Array:
        return self.log_p.argmax(-1)

    def log_prob(self, action: Array) -> Array:
        return losses.chosen(self.log_p, action)

    def entropy(self) -> Array:
        return -(jnp.exp(self.log_p) * self.log_p).sum(-1)


class OneMoves(NamedTuple):
    """One of all agents' actions from 1 on is drawn, and the other agents take action 0.

    Log-probabilities and entropies add up over the agents to those of that draw.
    """

    log_p: Array  # [..., agents, actions - 1]

    @classmethod
    def of(cls, logits: Array, available: Array | None) -> Self:
        """`logits` are for the actions from 1 on."""
        logits = logits if available is None else jnp.where(available[..., 1:], logits, NEVER)
        return cls(jax.nn.log_softmax(logits, axis=(-2, -1)))

    def sample(self, key: Array) -> Array:
        running = jnp.cumsum(jnp.exp(self.log_p))
        return self._actions((running > jax.random.uniform(key) * running[-1]).argmax())

    def mode(self) -> Array:
        return self._actions(jax.lax.collapse(self.log_p, -2).argmax(-1))

    def log_prob(self, action: Array) -> Array:
        return jnp.where(action[..., None] == 1 + jnp.arange(self.log_p.shape[-1]), self.log_p, 0.0).sum(-1)

    def entropy(self) -> Array:
        return Categorical(self.log_p).entropy()

    def _actions(self, place: Array) -> Array:
        agents, moves = self.log_p.shape[-2:]
        agent, move = jnp.divmod(place[..., None], moves)
        return jnp.where(agent == jnp.arange(agents), 1 + move, 0).astype(jnp.int32)


class EpsilonGreedy(NamedTuple):
    q: Array
    available: Array | None
    epsilon: Array  # [..., agents]

    @classmethod
    def of(cls, q: Array, available: Array | None, epsilon: Array | None) -> Self:
        return cls(q, available, jnp.full(q.shape[:-1], 0.0 if epsilon is None else epsilon))

    def explore(self, key: Array) -> tuple[Array, Array]:
        """Which agents act at random, and how. One draw serves twice: below epsilon, it is uniform there."""
        draw = jax.random.uniform(key, self.epsilon.shape)
        explores = draw < self.epsilon
        return explores, pick_action(jnp.where(explores, draw / self.epsilon, 0.0), self.q.shape[-1], self.available)

    def sample(self, key: Array) -> Array:
        return jnp.where(*self.explore(key), self.mode())

    def mode(self) -> Array:
        return losses.greedy_action(self.q, self.available).astype(jnp.int32)

    def log_prob(self, action: Array) -> Array:
        return self._categorical().log_prob(action)

    def entropy(self) -> Array:
        return self._categorical().entropy()

    def _categorical(self) -> Categorical:
        greedy = self.mode()[..., None] == jnp.arange(self.q.shape[-1])
        return Categorical.of(jnp.where(greedy, 0.0, NEVER), self.available, self.epsilon[..., None])


class Gaussian(NamedTuple):
    """In units in which the env's range is -1 to 1. A sample is clipped for the env, but not for learning."""

    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        distance = (action - self.mean) * jnp.exp(-self.log_std)
        return -(distance**2 / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> Array:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum(-1)


class SquashedGaussian(NamedTuple):
    """The tanh of a Gaussian, so that every action lies from -1 to 1."""

    inner: Gaussian

    def sample(self, key: Array) -> Array:
        return jnp.tanh(self.inner.sample(key))

    def mode(self) -> Array:
        return jnp.tanh(self.inner.mean)

    def log_prob(self, action: Array) -> Array:
        drawn = jnp.arctanh(jnp.clip(action, -1 + 1e-6, 1 - 1e-6))
        return self.inner.log_prob(drawn) - _log_slope_of_tanh(drawn).sum(-1)

    def entropy(self) -> Array:
        """By Gauss-Hermite quadrature, as it has no closed form."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(8)
        drawn = self.inner.mean[..., None] + jnp.exp(self.inner.log_std)[..., None] * nodes
        return self.inner.entropy() + (_log_slope_of_tanh(drawn) @ (weights / weights.sum())).sum(-1)


def _log_slope_of_tanh(values: Array) -> Array:
    return 2 * (math.log(2) - values - jax.nn.softplus(-2 * values))


class Deterministic(NamedTuple):
    action: Array

    def sample(self, key: Array) -> Array:
        return self.action

    def mode(self) -> Array:
        return self.action

    def log_prob(self, action: Array) -> Array:
        return jnp.where((action == self.action).all(-1), 0.0, NEVER)

    def entropy(self) -> Array:
        return jnp.zeros(self.action.shape[:-1])
