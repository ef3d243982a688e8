"""Returns over time, which is the first axis. Step t earns `reward[t]`, and counts if `mask[t]` is set.

`terminated[t]` says that nothing follows step t. An episode that is followed by a masked step without having terminated
was cut off by a time limit. So several episodes may share one array, with a masked step between them.
"""

import jax
import jax.numpy as jnp
from jax import Array

from envs_native import hardware
from jaxmarl_lab.losses.masks import keep, spread_over


def one_step_returns(reward: Array, discount: Array, next_value: Array) -> Array:
    """reward + discount × next_value. Where `discount` is zero, `next_value` may hold anything."""
    return reward + jnp.where(discount == 0, 0.0, discount * next_value)


def discounted_returns(reward: Array, terminated: Array, mask: Array, gamma: Array | float) -> Array:
    """G(t) = r(t) + gamma G(t + 1), from arrays [T, ...]. It never bootstraps: a cut episode loses its tail."""
    return lambda_returns(reward, terminated, mask, jnp.zeros(jnp.shape(reward)), gamma, 1.0)


def lambda_returns(
    reward: Array, terminated: Array, mask: Array, next_value: Array, gamma: Array | float, lam: Array | float
) -> Array:
    """y(t) = r(t) + gamma ((1 - lam) v'(t) + lam y(t + 1)), and r(t) + gamma v'(t) on the last step before a cut.

    `next_value` [T, ...] is v', the value of the state after each step. It may have further axes, such as agents, that
    the other arrays lack. `lam` may differ by entry. Masked steps give zero.
    Less the value before each step, this is the advantage of GAE.
    """
    next_value = jnp.asarray(next_value, float)
    reward, terminated, mask = (spread_over(array, next_value) for array in (reward, terminated, mask))
    mask = mask.astype(bool)
    goes_on = mask & ~terminated.astype(bool)
    trace = lam * (goes_on & jnp.concatenate([mask[1:], jnp.zeros_like(mask[:1])]))
    own = keep(reward, mask) + gamma * (1 - trace) * keep(next_value, goes_on)

    def back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        result = now[0] + now[1] * later
        return result, result

    def joined(later: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[Array, Array]:
        return now[0] + now[1] * later[0], now[1] * later[1]

    if hardware.on_gpu():  # in log T kernels, and not 3 T
        return jax.lax.associative_scan(joined, (own, gamma * trace), reverse=True)[0]
    return jax.lax.scan(back, jnp.zeros_like(own[0]), (own, gamma * trace), reverse=True)[1]
