"""Local search over actions from 0 to 1."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

MOST_REDRAWN = 3


def local_search(key: Array, cost: Callable[[Array], Array], start: Array, calls: Array | int) -> Array:
    """Redraw one to three entries, and keep the change unless the cost rises. The start takes one of the `calls`."""

    def attempt(number: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        places, values, how_many = jax.random.uniform(jax.random.fold_in(key, number), (3, MOST_REDRAWN))
        tried = best[0]
        for at in range(MOST_REDRAWN):
            redrawn = (jnp.arange(len(start)) == jnp.floor(places[at] * len(start))) & (
                at <= MOST_REDRAWN * how_many[0]
            )
            tried = jnp.where(redrawn & (number > 0), values[at], tried)
        found = cost(tried)
        return jnp.where(found <= best[1], tried, best[0]), jnp.minimum(found, best[1])

    return jax.lax.fori_loop(0, calls, attempt, (jnp.asarray(start, float), jnp.asarray(jnp.inf, float)))[0]
