"""A gated recurrent unit with its gradient written out.

Automatic differentiation would add to the kernels' gradients on every step. Here each is one large product.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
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
            return step(inner, hidden * carried[0], _affine(outer, inputs[0])).state[None]
        return unroll(outer, inner, hidden, inputs, carried)


class Step(NamedTuple):
    state: Array
    reset: Array
    keep: Array
    candidate: Array
    recalled: Array  # the state's share of the candidate, which the reset gate scales


def _affine(layer: Affine, values: Array) -> Array:
    return product(values, layer[0]) + layer[1]


def step(inner: Affine, hidden: Array, from_inputs: Array) -> Step:
    given, held = (jnp.split(shares, 3, -1) for shares in (from_inputs, _affine(inner, hidden)))
    reset, keep = ((1 + jnp.tanh((given[gate] + held[gate]) / 2)) / 2 for gate in (0, 1))  # a quicker sigmoid
    candidate = jnp.tanh(given[2] + reset * held[2])
    return Step(candidate + keep * (hidden - candidate), reset, keep, candidate, held[2])


def _steps(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> Step:
    # One product for all steps spares a GPU kernels. On a CPU its result would leave the cache, which is worth it only
    # where a step has too few rows to pay for reading the kernel.
    width = hidden.shape[-1]
    ahead = hardware.on_gpu() or hidden.size // width < width // 4

    def advance(hidden: Array, now: tuple[Array, Array]) -> tuple[Array, Step]:
        from_inputs = now[0] if ahead else product(now[0], outer[0])
        result = step(inner, hidden * now[1], from_inputs + outer[1])
        return result.state, result

    return jax.lax.scan(advance, hidden, (product(inputs, outer[0]) if ahead else inputs, carried))[1]


@jax.custom_vjp
def unroll(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> Array:
    """`carried` [T, ..., 1] is 0 where the state is wiped before the step, and 1 elsewhere."""
    return _steps(outer, inner, hidden, inputs, carried).state


def _forwards(outer: Affine, inner: Affine, hidden: Array, inputs: Array, carried: Array) -> tuple[Array, tuple]:
    steps = _steps(outer, inner, hidden, inputs, carried)
    return steps.state, (outer, inner, hidden, inputs, carried, steps)


def _to_gates(to_state: Array, step: Step) -> tuple[Array, Array]:
    """From the gradient of the new state, those of the inputs' and of the old state's share of the gates."""
    through = to_state * (1 - step.keep)
    to_candidate = through * (1 - step.candidate**2)
    to_reset = to_candidate * step.recalled * step.reset * (1 - step.reset)
    to_keep = through * (step.state - step.candidate)
    to_given = jnp.concatenate([to_reset, to_keep, to_candidate], -1)
    return to_given, jnp.concatenate([to_reset, to_keep, to_candidate * step.reset], -1)


def _backwards(saved: tuple, to_states: Array) -> tuple:
    outer, inner, hidden, inputs, carried, steps = saved
    transposed = inner[0].swapaxes(-1, -2)

    def retreat(later: Array, now: tuple[Array, Array, Step]) -> tuple[Array, Array]:
        own, carried, step = now
        total = own + later
        return (total * step.keep + product(_to_gates(total, step)[1], transposed)) * carried, total

    to_hidden, totals = jax.lax.scan(retreat, jnp.zeros_like(hidden), (to_states, carried, steps), reverse=True)
    to_given, to_held = _to_gates(totals, steps)  # anew, which is quicker than keeping six times as much
    before = jnp.concatenate([hidden[None], steps.state[:-1]]) * carried
    to_outer, to_inputs = jax.vjp(_affine, outer, inputs)[1](to_given)
    to_inner, _ = jax.vjp(_affine, inner, before)[1](to_held)
    return to_outer, to_inner, to_hidden, to_inputs, None


unroll.defvjp(_forwards, _backwards)
