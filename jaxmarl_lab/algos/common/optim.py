"""The one place where gradients become new weights. Rates are arguments, not constants, so they can be traced."""

from collections.abc import Mapping
from dataclasses import dataclass

import optax
from jax import Array

from jaxmarl_lab.networks import statistics
from jaxmarl_lab.trees import OptState, Params


@dataclass(frozen=True)
class Optimiser:
    """An optax transformation, between clipping and the learning rate. Its state is the transformation's own."""

    scaling: optax.GradientTransformation

    def init(self, params: Params) -> OptState:
        return self.scaling.init(params)

    def descend(
        self, params: Params, state: OptState, gradient: Params, rate: Array, max_norm: Array | None = None
    ) -> tuple[Params, OptState]:
        """One step, after clipping the gradient's global norm: the new weights and optimiser state."""
        clipping = optax.identity() if max_norm is None else optax.clip_by_global_norm(max_norm)
        chain = optax.chain(clipping, self.scaling, optax.scale(-rate))
        stateless = optax.EmptyState()
        updates, (_, state, _) = chain.update(statistics.zeroed(gradient), (stateless, state, stateless), params)
        return optax.apply_updates(params, statistics.with_moves(updates, gradient)), state

    def descend_each(
        self, params: Params, states: OptState, gradient: Params, rates: Mapping[str, Array], max_norm: Array | None
    ) -> tuple[Params, OptState]:
        """`descend` for each part that `rates` names, with a state, a rate and a clipping of its own."""
        params = dict(params)
        states = dict(states)
        for name, rate in rates.items():
            params[name], states[name] = self.descend(params[name], states[name], gradient[name], rate, max_norm)
        return params, states


ADAM = Optimiser(optax.scale_by_adam())
OPTIMISERS = {"adam": ADAM, "rmsprop": Optimiser(optax.scale_by_rms(0.99, 1e-8, eps_in_sqrt=False))}


def ramp(first: Array | float, last: Array | float, progress: Array) -> Array:
    """A straight line from `first` to `last` as `progress` goes from 0 to 1, and level outside."""
    return optax.linear_schedule(first, last, transition_steps=1)(progress)
