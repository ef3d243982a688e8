"""Local search over actions from 0 to 1."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.trees import select

MOST_REDRAWN = 3
PROPOSALS = 4
REMEMBERED = 128
OVERSHOOT = 0.6  # of a redrawn entry, which is then clipped: good weights often lie at a bound
TOLERANCE = 0.008  # the rise in cost that is accepted at first, as a share; it falls to none


class _Candidate(NamedTuple):
    action: Array
    route: Array
    cost: Array

    def replaces(self, other: "_Candidate", slack: Array | float = 0.0) -> "_Candidate":
        better = self.cost <= other.cost * (1 + slack)
        return select(better, self, other)


def local_search(
    key: Array, route: Callable[[Array], Array], cost: Callable[[Array], Array], start: Array, calls: Array | int
) -> Array:
    """Redraw one to three entries, and go on from there unless `cost(route(action))` rises much. Returns the best.

    The start takes one of the `calls` of `cost`. Routes are cheap beside costs, and small changes succeed more often,
    so each further call goes to that of a few proposals which changes the route least, among those not yet tried.
    """

    def propose(key: Array, action: Array) -> Array:
        places, values, how_many = jax.random.uniform(key, (3, MOST_REDRAWN))
        for at in range(MOST_REDRAWN):
            is_place = jnp.arange(len(action)) == jnp.floor(places[at] * len(action))
            is_used = at <= MOST_REDRAWN * how_many[0]
            value = jnp.clip(values[at] + OVERSHOOT * (2 * values[at] - 1), 0, 1)
            action = jnp.where(is_place & is_used, value, action)
        return action

    def attempt(number: Array, carry: tuple[_Candidate, _Candidate, Array]) -> tuple[_Candidate, _Candidate, Array]:
        now, best, seen = carry
        keys = jax.random.split(jax.random.fold_in(key, number), PROPOSALS)
        actions = jnp.where(number > 0, jax.vmap(propose, (0, None))(keys, now.action), now.action)
        routes = jax.vmap(route)(actions)
        changes = (routes != now.route).reshape(PROPOSALS, -1).sum(1)
        hashes = (routes * salt).reshape(PROPOSALS, -1).sum(1)
        new = (changes > 0) & (hashes[:, None] != seen).all(1)
        chosen = jnp.where(new, changes, routes.size).argmin()
        tried = _Candidate(actions[chosen], routes[chosen], cost(routes[chosen]))
        now = tried.replaces(now, TOLERANCE * (1 - number / jnp.maximum(calls, 1)))
        return now, tried.replaces(best), seen.at[number % REMEMBERED].set(hashes[chosen])

    start = jnp.asarray(start, float)
    first = _Candidate(start, jnp.zeros_like(jax.eval_shape(route, start)), jnp.asarray(jnp.inf, float))
    salt = np.random.default_rng(0).integers(1, 2**31, first.route.shape, np.int32)
    seen = jnp.zeros(REMEMBERED, (first.route * salt).sum().dtype)
    _, best, _ = jax.lax.fori_loop(0, calls, attempt, (first, first, seen))
    return best.action
