"""The training rate of one of JaxMARL's baseline scripts, over vmapped seeds, as a line of JSON.

The scripts are not in its wheel, so this needs a checkout, and the packages that they import: distrax, flashbax and
wandb. They run with their own configuration, and with no logging or evaluation. On a CPU with few cores give
`--seeds 1`: jaxlib 0.10 deadlocks there on the batched QR of their orthogonal initialisers.
"""

import argparse
import json
import runpy
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
from omegaconf import OmegaConf

from benchmarks.common import Figures


class Baseline(NamedTuple):
    script: str
    config: str
    changes: Mapping[str, Any] = {}


# Under `vmap` its QMIX computes its updates from the first iteration on, whether or not it applies them.
_QMIX = {"MAP_NAME": "3m", "HIDDEN_SIZE": 64, "MIXER_EMBEDDING_DIM": 32, "MIXER_HYPERNET_HIDDEN_DIM": 64}
BASELINES = {
    "qmix_3m": Baseline("QLearning/qmix_rnn.py", "QLearning/config/alg/ql_rnn_smax.yaml", _QMIX),
    "ippo_rnn_spread": Baseline("IPPO/ippo_rnn_mpe.py", "IPPO/config/ippo_rnn_mpe.yaml"),
    "mappo_rnn_spread": Baseline("MAPPO/mappo_rnn_mpe.py", "MAPPO/config/mappo_homogenous_rnn_mpe.yaml"),
}


def training_function(checkout: Path, baseline: Baseline, changes: Mapping[str, Any]) -> Callable[[jax.Array], Any]:
    """The script's whole run as a function of a key, with no evaluation."""
    script = runpy.run_path(str(checkout / "baselines" / baseline.script))
    config = configuration(checkout, baseline) | {"TEST_DURING_TRAINING": False, **changes}
    env = script["env_from_config"](deepcopy(config))[:1] if "env_from_config" in script else ()
    return script["make_train"](config, *env)


def configuration(checkout: Path, baseline: Baseline) -> dict[str, Any]:
    stock: Any = OmegaConf.to_container(OmegaConf.load(checkout / "baselines" / baseline.config))
    return stock | baseline.changes


def measure(checkout: Path, baseline: Baseline, seeds: int, iterations: int) -> Figures:
    """The rate is that of the second of two whole runs."""
    config = configuration(checkout, baseline)
    steps = iterations * config["NUM_ENVS"] * config["NUM_STEPS"]
    train = training_function(checkout, baseline, {"TOTAL_TIMESTEPS": steps, "WANDB_MODE": "disabled"})
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    began = time.perf_counter()
    with mock.patch("jax.experimental.io_callback"):  # with which its PPO logs every iteration
        program = jax.jit(jax.vmap(train)).lower(keys).compile()
    compile_seconds = time.perf_counter() - began
    jax.block_until_ready(program(keys))
    began = time.perf_counter()
    jax.block_until_ready(program(keys))
    return {"env_steps_per_s": seeds * steps / (time.perf_counter() - began), "compile_s": compile_seconds}


def main() -> None:
    command = argparse.ArgumentParser("python -m benchmarks.jaxmarl_peer", description=__doc__)
    command.add_argument("checkout", type=Path)
    command.add_argument("case", choices=BASELINES)
    command.add_argument("--seeds", type=int, default=16)
    command.add_argument("--iterations", type=int, default=40)
    options = command.parse_args()
    if not (options.checkout / "baselines" / BASELINES[options.case].script).is_file():
        command.error(f"{options.checkout} is no checkout of JaxMARL.")
    print(json.dumps(measure(options.checkout, BASELINES[options.case], options.seeds, options.iterations)))


if __name__ == "__main__":
    main()
