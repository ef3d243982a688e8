"""A gated recurrent unit with its gradient written out.

Automatic differentiation would add to the kernels' gradients on every step. Here each is one large product.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.networks.layers import product, weights

Affine = tuple[Array, Array]  # a kernel and a bias, for the reset gate, the keep gate and the candidate, side by side


class GRU(nn.Module):
    width: int
    agents: int = 0

    @nn.compact
    def __call__(self, hidden: Array, inputs: Array, first: Array | None = None) -> Array:
        """The state after each of `inputs` [T, ..., F]. It starts as `hidden`, and anew where `first` is set."""
        outer = weights(self, self.agents, inputs.shape[-1], 3 * self.width, "input_")
        inner = weights(self, self.agents, self.width, 3 * self.width, "state_")
        carried = jnp.ones(len(inputs)) if first is None else 1.0 - first
        carried = carried.reshape(carried.shape + (1,) * (inputs.ndim - carried.ndim))
        if len(inputs) == 1:
            return step(outer, inner, hidden * carried[0], inputs[0]).state[None]
        return unroll(outer, inner, hidden, inputs, carried)


class Step(NamedTuple):
    state: Array
    reset: Array
    keep: Array
    candidate: Array
    recalled: Array  # the state's share of the candidate, which the reset gate scales


def step(outer: Affine, inner: Affine, hidden: Array, inputs: Array) -> Step:
    given, held = (jnp.split(product(x, w) + b, 3, -1) for x, (w, b) in ((inputs, outer), (hidden, inner)))
    reset, keep = ((1 + jnp.tanh((given[gate] + held[gate]) / 2)) / 2 for gate in (0, 1))  # a quicker sigmoid
    candidate = jnp.tanh(given[2] + reset * held[2])
    return Step(candidate + keep * (hidden - candidate), reset, keep, candidate, held[2])


def _steps(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> Step:
    def advance(hidden: Array, now: tuple[Array, Array]) -> tuple[Array, Step]:
        result = step(outer, inner, hidden * now[1], now[0])
        return result.state, result

    return jax.lax.scan(advance, hidden, (inputs, carried))[1]


@jax.custom_vjp
def unroll(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> Array:
    """`carried` [T, ..., 1] is 0 where the state is wiped before the step, and 1 elsewhere."""
    return _steps(outer, inner, hidden, inputs, carried).state


def _forwards(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> tuple[Array, tuple]:
    steps = _steps(outer, inner, hidden, inputs, carried)
    return steps.state, (outer, inner, hidden, inputs, carried, steps)


def _backwards(saved: tuple, to_states: Array) -> tuple:
    outer, inner, hidden, inputs, carried, steps = saved
    transposed = inner[0].swapaxes(-1, -2)

    def retreat(later: Array, now: tuple[Array, Array, Step]) -> tuple[Array, tuple[Array, Array]]:
        own, carried, (state, reset, keep, candidate, recalled) = now
        through = (own + later) * (1 - keep)
        to_candidate = through * (1 - candidate**2)
        to_gates = to_candidate * recalled * reset * (1 - reset), through * (state - candidate)
        to_given, to_held = (jnp.concatenate([*to_gates, last], -1) for last in (to_candidate, to_candidate * reset))
        return ((own + later) * keep + product(to_held, transposed)) * carried, (to_given, to_held)

    found = jax.lax.scan(retreat, jnp.zeros_like(hidden), (to_states, carried, steps), reverse=True)
    to_hidden, (to_given, to_held) = found
    before = jnp.concatenate([hidden[None], steps.state[:-1]]) * carried
    to_outer, to_inputs = jax.vjp(lambda affine, x: product(x, affine[0]) + affine[1], outer, inputs)[1](to_given)
    (to_inner,) = jax.vjp(lambda affine: product(before, affine[0]) + affine[1], inner)[1](to_held)
    return to_outer, to_inner, to_hidden, to_inputs, None


unroll.defvjp(_forwards, _backwards)
