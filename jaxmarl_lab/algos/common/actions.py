"""Actions in the env's units and in the networks', in which a continuous range is -1 to 1."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native.api import Box, Discrete

Space = Box | Discrete


def width(space: Space) -> int:
    """Of one agent's encoded action, and of a policy's head."""
    return space.n if isinstance(space, Discrete) else space.size


def to_env(space: Space, action: Array) -> Array:
    if isinstance(space, Discrete):
        return action
    return space.low + (jnp.clip(action, -1, 1) + 1) / 2 * (space.high - space.low)


def from_env(space: Space, action: Array) -> Array:
    if isinstance(space, Discrete):
        return action
    return 2 * (action - space.low) / (space.high - space.low) - 1


def encode(space: Space, action: Array, mask: Array) -> Array:
    """As a network reads it, [..., agents, width]: one-hot or clipped, and zero outside `mask` [..., agents]."""
    encoded = jax.nn.one_hot(action, space.n) if isinstance(space, Discrete) else jnp.clip(action, -1, 1)
    return jnp.where(mask[..., None], encoded, 0.0)


def blank(space: Space, agents: int) -> Array:
    """What stands for no action: it is encoded as zeros."""
    return jnp.full(agents, -1, jnp.int32) if isinstance(space, Discrete) else jnp.zeros((agents, space.size))
