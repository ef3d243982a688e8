"""One set of weights for a whole series of matrices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.routing.engineering.network import Network
from envs_native.routing.engineering.search import Point, Problem, Search, better
from envs_native.routing.traffic import ListedTraffic, Traffic

SAMPLE = 256  # matrices that the search sees, at most
SAMPLE_WORK = 1_000_000  # matrices × arcs × nodes × cases of failure in one call, so that large networks see fewer
SEED = 2**31 - 1


def static_weights(search: Search, network: Network, traffic: Traffic, size: int, calls: int) -> np.ndarray:
    """Searched on an even sample of the matrices before the test part, and no worse on all those than the start."""
    arcs = len(network.tail)
    count = int(np.clip(SAMPLE_WORK // (arcs * size * (arcs // 2 if search.failures else 1)), 2, SAMPLE))
    key, sample_key = jax.random.split(jax.random.key(SEED))
    if isinstance(traffic, ListedTraffic):
        given = traffic.matrices[: traffic.split.validation.stop]
    else:
        given = np.asarray(jax.jit(jax.vmap(traffic.first, (0, None)))(jax.random.split(sample_key, count), 0).matrix)
    sample = given[np.unique(np.linspace(0, len(given) - 1, count).round().astype(int))]

    @jax.jit
    def find(problem: Problem) -> Array:
        found = search.run(key, problem, search.begin(key, problem, problem.network.present), calls)
        return search.tidied(key, problem, found.best).weights

    assess = jax.jit(lambda problem, weights: search.assess(key, problem, weights)[0].cost)

    def on_all(weights: np.ndarray) -> Point:
        parts = np.split(given, range(count, len(given), count))
        cost = jnp.asarray(sum([len(part) * assess(Problem(network, jnp.asarray(part)), weights) for part in parts]))
        return Point(jnp.asarray(weights), cost, cost)

    best = better(network, on_all(network.present), on_all(np.asarray(find(Problem(network, sample)))))
    return np.asarray(
        (best if search.max_changes is not None else better(network, best, on_all(network.default))).weights
    )
