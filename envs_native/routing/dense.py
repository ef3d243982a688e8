"""The inner sum of a dense product over nodes, in a form that XLA fuses and never stores."""

from collections.abc import Callable
from functools import partial

import jax
from jax import Array

NODES_IN_KERNEL = 16


def over_nodes(combine: Callable[..., Array], first: Array, *tables: Array) -> Array:
    """Fold `combine(total, *rows)` over the rows of `tables`.

    A reduction over a broadcast would be shorter, but XLA may store its N³ entries.
    """

    def fold(unroll: int, first: Array, tables: tuple[Array, ...]) -> Array:
        tables = jax.lax.optimization_barrier(tables)  # or they would be computed anew for each entry of the result
        return jax.lax.scan(lambda total, rows: (combine(total, *rows), None), first, tables, unroll=unroll)[0]

    # A CPU's compiler fuses through the barrier, but not through a loop. This choice is made when compiling.
    return jax.lax.platform_dependent(first, tables, cpu=partial(fold, 1), default=partial(fold, NODES_IN_KERNEL))
