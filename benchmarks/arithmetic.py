"""How much of the device's matrix-product rate a learner's update reaches."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import optax
from jax.extend.core import jaxprs_in_params

from benchmarks.common import timings
from envs_native.api import PyTree
from jaxmarl_lab.algos import Algorithm, Clock
from jaxmarl_lab.runtime import compiling


def product_flops(jaxpr: Any) -> int:
    """The operations in matrix products alone, two for each multiply and add. A `scan` counts once for each step."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            summed = (equation.invars[0].aval.shape[axis] for axis in equation.params["dimension_numbers"][0][0])
            total += 2 * equation.outvars[0].aval.size * math.prod(summed)
        steps = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += steps * sum(map(product_flops, jaxprs_in_params(equation.params)))
    return total


def device_rate(seconds: float) -> float:
    """Operations per second in the product of two large square matrices, at its best."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix = jnp.ones((size, size))
    square = compiling.jit(lambda x: x @ x)
    return 2 * size**3 / min(timings(lambda: square(matrix), seconds, 5))


def largest_gradient(build: Callable[[], Algorithm]) -> tuple[Callable[..., PyTree], PyTree, int]:
    """Of the gradients that an iteration takes: the function, its arguments' shapes, and its operations."""
    found = []
    gradient = Algorithm.gradient

    def noted(self: Algorithm, loss: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
        found.append((partial(gradient, self, loss), jax.eval_shape(lambda: arguments)))
        return gradient(self, loss, *arguments)

    def iteration(key: jax.Array) -> PyTree:
        hyper = algorithm.config.hyper()
        state = algorithm.init(key, algorithm.init_params(key), hyper)
        return algorithm.iterate(state, hyper, Clock(jnp.int32(0), jnp.int32(1)))

    with mock.patch.object(Algorithm, "gradient", noted):
        algorithm = build()  # which may hand that method to its parts
        jax.eval_shape(iteration, jax.random.key(0))
    counted = [(*pair, product_flops(jax.make_jaxpr(pair[0])(*pair[1]).jaxpr)) for pair in found]
    return max(counted, key=lambda entry: entry[2])


def update_rates(build: Callable[[], Algorithm], seconds: float, repeats: int) -> list[float]:
    """Operations per second in one seed's loss and gradient, on one device and on data that is all zeros."""
    function, shapes, flops = largest_gradient(build)
    arguments = optax.tree.zeros_like(shapes)
    compiled = compiling.jit(function)
    return [flops / taken for taken in timings(lambda: compiled(*arguments), seconds, repeats)]
