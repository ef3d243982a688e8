"""What the host bridge adds to a step of 32 copies: the time of a jitted loop over a simulator that does nothing."""

import argparse
import statistics

import jax
import jax.numpy as jnp

from benchmarks.common import print_table, timings
from bridges.hosted import HostedEnv, HostSettings
from envs_native.api import PyTree

COPIES = 32
STEPS = 500
REPEATS = 15


def milliseconds(workers: int, repeats: int = REPEATS) -> list[float]:
    env = HostedEnv("benchmarks.idle_simulator:Idle", {}, HostSettings(workers=workers), "the idle simulator")
    keys = jax.random.split(jax.random.key(0), COPIES)
    action = jnp.zeros((COPIES, env.spec.num_agents), jnp.int32)

    @jax.jit
    def run(now: PyTree) -> PyTree:
        return jax.lax.fori_loop(0, STEPS, lambda _, now: jax.vmap(env.step)(keys, now[0], action), now)

    first = jax.jit(jax.vmap(env.reset))(keys)
    found = [1000 * seconds / STEPS for seconds in timings(lambda: run(first), 0, repeats)]
    env.close()
    return found


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    spreads = {workers: statistics.quantiles(milliseconds(workers)) for workers in (0, 2)}
    rows = [[workers, f"{mid:.3f} ({low:.3f} to {high:.3f})"] for workers, (low, mid, high) in spreads.items()]
    print_table(["`env.workers`", "ms per step: median (quartiles)"], rows)


if __name__ == "__main__":
    main()
