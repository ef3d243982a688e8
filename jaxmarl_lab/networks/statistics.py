"""Mutable flax collections, such as batch statistics, under losses that return only a scalar.

In an update a network computes the next value of each. The move to it stands in the gradient, in the statistic's own
place, so it is averaged over devices with the rest, and the optimiser takes it as it is.
"""

from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxmarl_lab.networks.initialise import fresh_params
from jaxmarl_lab.trees import Params, PyTree

Mode = Literal["act", "train", "track"]
"""To "act" reads the running statistics. To "train" reads the batch's, and moves the running ones. To "track" moves
them too, but reads the running ones, so that a loss sees the very policy that acts."""


class Statistics(dict):
    """One collection. Its type tells it from weights."""


jax.tree_util.register_pytree_with_keys(
    Statistics,
    lambda own: ([(jax.tree_util.DictKey(name), own[name]) for name in sorted(own)], tuple(sorted(own))),
    lambda names, values: Statistics(zip(names, values, strict=True)),
)


def init(network: nn.Module, key: Array, *inputs: PyTree) -> Params:
    """`fresh_params`, with every collection but "params" as `Statistics`."""
    variables = fresh_params(network, key, *inputs)
    return {name: own if name == "params" else Statistics(own) for name, own in variables.items()}


def apply(network: nn.Module, variables: Params, *inputs: PyTree, mode: Mode) -> PyTree:
    running = {name: dict(own) for name, own in variables.items() if isinstance(own, Statistics)}
    fixed = variables | jax.lax.stop_gradient(running)
    if mode == "act" or not running:
        return network.apply(fixed, *inputs)
    outputs, updated = network.apply(fixed, *inputs, mutable=list(running))
    if mode == "track":
        outputs = network.apply(fixed, *inputs)
    return _moving(outputs, running, jax.lax.stop_gradient(optax.tree.sub(running, updated)))


def zeroed(gradient: Params) -> Params:
    """The gradient of the weights alone."""
    return _on_statistics(lambda own, _: jnp.zeros_like(own), gradient, gradient)


def with_moves(updates: Params, gradient: Params) -> Params:
    """An optimiser's `updates` for the weights, and for the statistics the moves in `gradient`."""
    return _on_statistics(lambda _, slope: -slope, updates, gradient)


def _on_statistics(function: Callable[[Array, Array], Array], tree: Params, other: Params) -> Params:
    def visit(node: PyTree, counterpart: PyTree) -> PyTree:
        return jax.tree.map(function, node, counterpart) if isinstance(node, Statistics) else node

    return jax.tree.map(visit, tree, other, is_leaf=lambda node: isinstance(node, Statistics))


@jax.custom_vjp
def _moving(outputs: PyTree, statistics: Params, slope: Params) -> PyTree:
    """`outputs`, which give `statistics` the gradient `slope`."""
    return outputs


_moving.defvjp(lambda outputs, _, slope: (outputs, slope), lambda slope, cotangent: (cotangent, slope, None))
