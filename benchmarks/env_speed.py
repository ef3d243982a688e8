"""Airspace steps per second on one core, with 30 aircraft.

32 copies fly whole 200-step episodes under random actions. Every observation, reward and tally is written on every
step, and the resets are timed too. Each case is compiled as the runner does it, and by a plain `jax.jit`.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax

from benchmarks.common import print_table
from jaxmarl_lab import make_env
from jaxmarl_lab.runner import compiling

COPIES, REPEATS = 32, 40


def rates(rules: str, observation: str, jit: Callable[..., Any]) -> list[float]:
    env = make_env("airspace", rules=rules, observation=observation)
    keys = jax.random.split(jax.random.key(0), COPIES)
    actions = jax.random.randint(keys[0], (env.spec.max_steps, COPIES, env.spec.num_agents), 0, 5)

    @jit
    def fly(keys: jax.Array, actions: jax.Array) -> Any:
        def step(carry: Any, action: jax.Array) -> tuple[Any, None]:
            return jax.vmap(env.step)(keys, carry[0], action), None

        return jax.lax.scan(step, jax.vmap(env.reset)(keys), actions)[0]

    found = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        jax.block_until_ready(fly(keys, actions))
        found.append(COPIES * len(actions) / (time.perf_counter() - began))
    return found[1:]  # the first one compiled


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if hasattr(os, "sched_setaffinity"):  # before XLA starts its threads, which inherit it
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    else:
        print("This system cannot pin a process, so these figures use every core.")
    rows = []
    for rules, observation in (("original", "raw"), ("safe", "raw"), ("safe", "local")):
        spreads = (statistics.quantiles(rates(rules, observation, jit)) for jit in (compiling.jit, jax.jit))
        rows.append([rules, observation, *(f"{mid:,.0f} ({low:,.0f} to {high:,.0f})" for low, mid, high in spreads)])
    print_table(["rules", "observation", "steps per second: median (quartiles)", "with plain `jax.jit`"], rows)


if __name__ == "__main__":
    main()
