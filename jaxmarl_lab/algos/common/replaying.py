"""What the learners with a replay share: the round of updates after a rollout, and how they split over devices.

Split, each device steps its share of the copies and files everybody's experience, so all hold the same replay. Each
then takes its share of one batch. Results and checkpoints are therefore those of a single device.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from envs_native.settings import InputError
from jaxmarl_lab.algos.base import Clock

Learner = TypeVar("Learner")
Logs = dict[str, Array]


def update_round(
    config: Any,
    clock: Clock,
    names: Sequence[str],
    update: Callable[[Array, Learner], tuple[Learner, Logs]],
    first: Learner,
) -> tuple[Learner, Logs, Array]:
    """`config.updates` calls of `update(number, learner)`, or none within the warm-up.

    Returns the learner after them, the means of the logs of these `names`, and the number of calls.
    """

    def summed(number: Array, carry: tuple[Learner, Logs]) -> tuple[Learner, Logs]:
        learner, logs = update(number, carry[0])
        return learner, optax.tree.add(carry[1], logs)

    count = jnp.where(clock.step + config.steps_per_iteration >= config.warmup_steps, config.updates, 0)
    learner, totals = jax.lax.fori_loop(0, count, summed, (first, dict.fromkeys(names, jnp.zeros(()))))
    return learner, {name: totals[name] / count for name in names}, count  # NaN, so not logged, during the warm-up


def copy_axes(config: Any, state: Any, devices: int) -> Any:
    """`Algorithm.copy_axes` for a `state` of which only `.copies` is split."""
    for key in ("num_envs", "batch_size"):
        if getattr(config, key) % devices:
            raise InputError(f"algo.{key}={getattr(config, key)} should be a multiple of {devices}")
    return type(state)(*[None] * len(state))._replace(copies=0)
