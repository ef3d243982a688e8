"""Each agent's distribution over its actions. Leaves are [..., agents, actions], and results [..., agents]."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab import losses

NEVER = -1e9


class Categorical(NamedTuple):
    log_p: Array

    @classmethod
    def of(cls, logits: Array, available: Array, epsilon: Array | None = None) -> Self:
        """The softmax over the available actions, of which a share `epsilon` is spread evenly over them."""
        if epsilon is None:
            return cls(jax.nn.log_softmax(jnp.where(available, logits, NEVER)))
        chances = losses.masked_policy(logits, available, epsilon)
        return cls(jnp.where(chances > 0, jnp.log(jnp.maximum(chances, 1e-15)), NEVER))

    def sample(self, key: Array) -> Array:
        return jax.random.categorical(key, self.log_p)

    def mode(self) -> Array:
        return self.log_p.argmax(-1)

    def log_prob(self, action: Array) -> Array:
        return losses.chosen(self.log_p, action)

    def entropy(self) -> Array:
        return -(jnp.exp(self.log_p) * self.log_p).sum(-1)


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


Distribution = Categorical | Gaussian
