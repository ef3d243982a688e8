"""A search for one move: sample actions from the policy, try them in a model, and halve them until one is left.

Sampling follows Hubert et al. (2021), and sequential halving Danihelka et al. (2022). A value network judges what each
move leads to. Submissions carry this file, so it uses only what numpy shares with jax.numpy.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmarl_lab.algos.common.distributions import Draws

LEAST_STD = 0.01  # of a proposal, where actions run from -1 to 1
VARIATIONS = (0.01, 0.15)  # the least and the greatest deviation of a variation from its parent


class Searched(NamedTuple):
    action: Array
    value: Array  # of that action
    candidates: Array  # [K, ...] those that were tried under noise
    values: Array  # [K]


def mixture_of(head: Array, size: int) -> tuple[Array, Array, Array]:
    """Logits [..., M], means and deviations [..., M, size] of a mixture of Gaussians, from a network's output."""
    parts = head.reshape(*head.shape[:-1], -1, 1 + 2 * size)
    return parts[..., 0], parts[..., 1 : 1 + size], LEAST_STD + jnp.logaddexp(parts[..., 1 + size :] - 1, 0)


def search(
    evaluate: Callable[[Array, Array], Array],
    head: Array,
    available: Array | None,
    size: int,
    noise_size: int,
    simulations: int,
    draws: Draws,
) -> Searched:
    """`evaluate` gives the values [K] of actions [K, ...] under noise [K, noise_size], at most `simulations` in all.

    `head` is the policy's output. Continuous actions have `size` numbers from -1 to 1; for discrete ones that is 0.
    """

    def typical(actions: Array) -> Array:
        return evaluate(actions, jnp.zeros((len(actions), noise_size)))

    def expected(actions: Array, repeats: int) -> Array:
        noise = draws.standard_normal((repeats // 2, noise_size))
        noise = jnp.concatenate([noise, -noise])  # all actions meet the same, so it cancels from their differences
        values = evaluate(jnp.repeat(actions, repeats, 0), jnp.tile(noise, (len(actions), 1)))
        return values.reshape(-1, repeats).mean(-1)

    if size:
        actions = _propose(head, size, 3 * simulations // 8, draws)
        values = typical(actions)
        varied = _vary(actions[_best(values, simulations // 16)], 4, draws)
        actions = jnp.concatenate([actions, varied])
        values = jnp.concatenate([values, typical(varied)])
    else:
        actions, is_real = _without_replacement(head, available, simulations // 2, draws)
        values = jnp.where(is_real, typical(actions), -jnp.inf)
    kept = _best(values, simulations // 16)
    candidates = actions[kept]
    values = jnp.where(values[kept] > -jnp.inf, expected(candidates, 4), -jnp.inf)
    finalists = _best(values, 2 + simulations // 256)
    repeats = max(2, simulations // 16 // len(finalists) * 2)
    again = expected(candidates[finalists], repeats)
    winner = (4 * values[finalists] + repeats * again).argmax()
    return Searched(candidates[finalists[winner]], again[winner], candidates, values)


def most_draws(outputs: int, size: int, noise_size: int, simulations: int) -> int:
    """How many random numbers `search` may ask for, with a `head` of so many `outputs`."""
    return (1 + size * (5 * simulations // 8) if size else outputs) + noise_size * (3 + simulations // 32)


def _best(values: Array, count: int) -> Array:
    return jnp.argsort(-values)[:count]


def _propose(head: Array, size: int, count: int, draws: Draws) -> Array:
    """Each Gaussian's mean; draws from the mixture; and, for a quarter of all, any action."""
    logits, means, deviations = mixture_of(head, size)
    anywhere = 2 * draws.random((count // 4, size)) - 1
    drawn = max(count - len(anywhere) - len(means), 0)
    weights = jnp.exp((logits - logits.max()) / 2)  # flattened, so that a second idea is tried too
    edges = jnp.cumsum(weights)[:-1] / weights.sum()
    part = ((jnp.arange(drawn) + draws.random((1,)))[:, None] > drawn * edges).sum(-1)
    samples = means[part] + deviations[part] * draws.standard_normal((drawn, size))
    return jnp.clip(jnp.concatenate([anywhere, means, samples])[:count], -1, 1)


def _vary(parents: Array, children: int, draws: Draws) -> Array:
    deviations = np.geomspace(*VARIATIONS, children)[:, None, None]
    varied = parents + deviations * draws.standard_normal((children, *parents.shape))
    return jnp.clip(varied, -1, 1).reshape(-1, parents.shape[-1])


def _without_replacement(logits: Array, available: Array | None, count: int, draws: Draws) -> tuple[Array, Array]:
    """Actions by the Gumbel top-k trick, and which are available. The first stands in for those that are not."""
    available = jnp.ones(len(logits), bool) if available is None else available
    gumbel = -jnp.log(1e-20 - jnp.log(draws.random((len(logits),)) + 1e-20))
    actions = _best(jnp.where(available, logits + gumbel, -jnp.inf), count)
    return jnp.where(available[actions], actions, actions[0]), available[actions]
