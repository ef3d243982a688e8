"""Training speed at the widths, batch sizes and replay ratios of JaxMARL's baselines, as one line of JSON.

The compile time is that of starting and of training, traced and compiled with no cache. The rate is the median over
iterations once learning has begun.
"""

import argparse
import json
import statistics
import time

import jax

from jaxmarl_lab.config import compose
from jaxmarl_lab.runner import compiling
from jaxmarl_lab.runner.program import Program

ITERATIONS = 20
SHARED = {"algo.num_envs": 16, "algo.rollout_steps": 128, "algo.network": "gru", "algo.last_action": False}
PPO = SHARED | {"env.name": "jaxmarl", "algo.hidden": 128, "algo.head_layers": 1, "algo.epochs": 4}
CASES = {
    "qmix_3m": SHARED
    | {"algo.name": "qmix", "env.name": "smax", "algo.hidden": 64, "algo.mixer_embedding": 32, "algo.mixer_hidden": 64}
    | {"algo.updates": 8, "algo.batch_size": 32, "algo.replay_steps": 5000 * 128, "algo.warmup_steps": 0},
    "ippo_rnn_spread": PPO | {"algo.name": "ippo", "algo.critic": "head", "algo.minibatches": 2},
    "mappo_rnn_spread": PPO | {"algo.name": "mappo", "algo.critic": "central", "algo.minibatches": 4},
}


def measure(case: str) -> dict[str, object]:
    config = compose.check(CASES[case])
    algorithm = compose.build_algorithm(config.algo, compose.build_env(config.env, {})[0], config.env.name)
    began = time.perf_counter()
    program = Program(algorithm, [0], 10_000_000)
    compiling.compile_all(lower() for lower in (program.lower_advance, program.lower_start))
    compile_seconds, state, rates = time.perf_counter() - began, program.start(), []
    for iteration in range(2 + ITERATIONS):
        began = time.perf_counter()
        state = program.advance(state, iteration, 1)
        rates.append(algorithm.config.steps_per_iteration / (time.perf_counter() - began))
    low, median, high = map(round, statistics.quantiles(rates[2:]))
    return {"case": case, "compile_s": round(compile_seconds, 1), "env_steps_per_s": median, "quartiles": [low, high]}


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("case", choices=CASES)
    case = command.parse_args().case
    jax.config.update("jax_enable_compilation_cache", False)
    print(json.dumps(measure(case)))


if __name__ == "__main__":
    main()
