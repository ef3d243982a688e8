"""The one place where gradients become new weights. Rates are arguments, not constants, so they can be traced."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

_ADAM = optax.flatten(optax.scale_by_adam())  # one pass over one vector, not one for each small array


def init(params: Any) -> Any:
    return _ADAM.init(params)


def descend(params: Any, state: Any, gradient: Any, rate: Array, max_norm: Array | None = None) -> tuple[Any, Any]:
    """One step of Adam, after clipping the gradient's global norm: the new weights and optimiser state."""
    if max_norm is not None:
        shrink = max_norm / jnp.maximum(optax.tree.norm(gradient), max_norm)
        gradient = optax.tree.scale(shrink, gradient)
    direction, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda weight, step: weight - rate * step, params, direction), state


def ramp(first: Array, last: Array, progress: Array) -> Array:
    """A straight line from `first` to `last` as `progress` goes from 0 to 1, and level outside."""
    return first + (last - first) * jnp.clip(progress, 0.0, 1.0)
