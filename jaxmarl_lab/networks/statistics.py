"""Mutable flax collections, such as batch statistics, under losses that return only a scalar.

In training a network computes the next value of each. The move to it stands in the gradient, in the statistic's own
place, so it is averaged over devices with the rest, and the optimiser takes it as it is.
"""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxmarl_lab.trees import Params, PyTree


def apply(network: nn.Module, variables: Params, *inputs: Any, training: bool) -> PyTree:
    """`network.apply`. Only in `training` are its collections other than "params" mutable."""
    statistics = _statistics(variables)
    if not (training and statistics):
        return network.apply(variables, *inputs)
    frozen = variables | jax.lax.stop_gradient(statistics)
    outputs, updated = network.apply(frozen, *inputs, mutable=list(statistics))
    return _moving(outputs, statistics, jax.lax.stop_gradient(optax.tree.sub(statistics, updated)))


def zeroed(gradient: Params) -> Params:
    """The gradient of the weights alone."""
    return _on_statistics(lambda own, _: jnp.zeros_like(own), gradient, gradient)


def with_moves(updates: Params, gradient: Params) -> Params:
    """An optimiser's `updates` for the weights, and for the statistics the moves in `gradient`."""
    return _on_statistics(lambda _, slope: -slope, updates, gradient)


def _statistics(variables: Params) -> Params:
    return {name: own for name, own in variables.items() if name != "params" and isinstance(own, Mapping)}


def _on_statistics(function: Callable[[Array, Array], Array], tree: Params, other: Params) -> Params:
    def holds_variables(node: PyTree) -> bool:
        return isinstance(node, dict) and "params" in node

    def visit(node: PyTree, counterpart: PyTree) -> PyTree:
        if not holds_variables(node):
            return node
        return node | jax.tree.map(function, _statistics(node), _statistics(counterpart))

    return jax.tree.map(visit, tree, other, is_leaf=holds_variables)


@jax.custom_vjp
def _moving(outputs: PyTree, statistics: Params, slope: Params) -> PyTree:
    """`outputs`, which give `statistics` the gradient `slope`."""
    return outputs


_moving.defvjp(lambda outputs, _, slope: (outputs, slope), lambda slope, cotangent: (cotangent, slope, None))
