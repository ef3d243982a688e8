"""The one place where gradients become new weights. Rates are arguments, not constants, so they can be traced."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array


class Optimiser:
    def __init__(self, scaling: optax.GradientTransformation) -> None:
        self._scaling = optax.flatten(scaling)  # one pass over one vector, not one for each small array

    def init(self, params: Any) -> Any:
        return self._scaling.init(params)

    def descend(
        self, params: Any, state: Any, gradient: Any, rate: Array, max_norm: Array | None = None
    ) -> tuple[Any, Any]:
        """One step, after clipping the gradient's global norm: the new weights and optimiser state."""
        if max_norm is not None:
            shrink = max_norm / jnp.maximum(optax.tree.norm(gradient), max_norm)
            gradient = optax.tree.scale(shrink, gradient)
        direction, state = self._scaling.update(gradient, state)
        return jax.tree.map(lambda weight, step: weight - rate * step, params, direction), state


ADAM = Optimiser(optax.scale_by_adam())
OPTIMISERS = {"adam": ADAM, "rmsprop": Optimiser(optax.scale_by_rms(0.99, 1e-8, eps_in_sqrt=False))}


def ramp(first: Array, last: Array, progress: Array) -> Array:
    """A straight line from `first` to `last` as `progress` goes from 0 to 1, and level outside."""
    return first + (last - first) * jnp.clip(progress, 0.0, 1.0)
