"""Loops whose length depends on the phase of a run."""

from collections.abc import Callable

import jax
from jax import Array

from envs_native import hardware
from jaxmarl_lab.trees import PyTree, select


def repeat(step: Callable[[Array, PyTree], PyTree], first: PyTree, count: Array | int, most: int) -> PyTree:
    """`fori_loop` for a `count` that may be traced. A GPU takes `most` steps, and drops those past the count."""
    if isinstance(count, int) or not hardware.on_gpu():
        return jax.lax.fori_loop(0, count, step, first)
    return jax.lax.fori_loop(0, most, lambda number, now: select(number < count, step(number, now), now), first)
