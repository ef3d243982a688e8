"""Local search over actions from 0 to 1."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

MOST_REDRAWN, PROPOSALS = 3, 2
OVERSHOOT = 0.2  # of a redrawn entry, which is then clipped: good weights often lie at a bound


def local_search(
    key: Array, route: Callable[[Array], Array], cost: Callable[[Array], Array], start: Array, calls: Array | int
) -> Array:
    """Redraw one to three entries, and keep the change unless `cost(route(action))` rises.

    The start takes one of the `calls` of `cost`. Routes are cheap beside costs, and small changes succeed more often,
    so each further call goes to that of two proposals which changes the route least, if at all.
    """

    def propose(key: Array, action: Array) -> Array:
        places, values, how_many = jax.random.uniform(key, (3, MOST_REDRAWN))
        for at in range(MOST_REDRAWN):
            redrawn = (jnp.arange(len(action)) == jnp.floor(places[at] * len(action))) & (
                at <= MOST_REDRAWN * how_many[0]
            )
            action = jnp.where(redrawn, jnp.clip(values[at] + OVERSHOOT * (2 * values[at] - 1), 0, 1), action)
        return action

    def attempt(number: Array, best: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        keys = jax.random.split(jax.random.fold_in(key, number), PROPOSALS)
        actions = jnp.where(number > 0, jax.vmap(propose, (0, None))(keys, best[0]), best[0])
        routes = jax.vmap(route)(actions)
        changes = (routes != best[1]).reshape(PROPOSALS, -1).sum(1)
        chosen = jnp.where(changes > 0, changes, routes.size).argmin()
        tried = actions[chosen], routes[chosen], cost(routes[chosen])
        return jax.tree.map(lambda new, old: jnp.where(tried[2] <= best[2], new, old), tried, best)

    start = jnp.asarray(start, float)
    first = start, jnp.zeros_like(jax.eval_shape(route, start)), jnp.asarray(jnp.inf, float)
    return jax.lax.fori_loop(0, calls, attempt, first)[0]
