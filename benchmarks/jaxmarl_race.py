"""The wall time in which one of JaxMARL's baseline scripts reaches a win rate on SMAX, as a line of JSON.

It is timed as `python -m benchmarks races` times ours: from the start of the process, with no compilation cache, until
the training episodes of the last 40,000 steps reach the goal. It needs what `benchmarks.jaxmarl_peer` needs.
"""

import argparse
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import psutil
from omegaconf import OmegaConf

from benchmarks.cases import RACE_GOAL, RACE_MAP
from benchmarks.commands import WINDOW, first_reached
from benchmarks.jaxmarl_peer import Baseline, configuration, training_function

_PPO: dict[str, float] = {"NUM_ENVS": 64, "NUM_STEPS": 32, "UPDATE_EPOCHS": 2, "FC_DIM_SIZE": 64, "GRU_HIDDEN_DIM": 64}
_PPO |= {"LR": 3e-3, "CLIP_EPS": 0.2, "ENT_COEF": 0.002, "GAE_LAMBDA": 0.85, "TOTAL_TIMESTEPS": 2e6}
_WIDE = {"FC_DIM_SIZE": 128, "GRU_HIDDEN_DIM": 128}  # its MAPPO runs at no other width
_PQN: dict[str, float] = {"NUM_ENVS": 128, "NUM_STEPS": 32, "NUM_EPOCHS": 1, "NUM_MINIBATCHES": 16}
_PQN |= {"HIDDEN_SIZE": 96, "LR": 2e-3, "EPS_DECAY": 0.03, "TOTAL_TIMESTEPS": 3e6}
BASELINES = {
    "ippo": Baseline("IPPO/ippo_rnn_smax.py", "IPPO/config/ippo_rnn_smax.yaml", _PPO),
    "mappo": Baseline("MAPPO/mappo_rnn_smax.py", "MAPPO/config/mappo_homogenous_rnn_smax.yaml", _PPO | _WIDE),
    "pqn_ff": Baseline("QLearning/pqn_vdn_ff.py", "QLearning/config/alg/pqn_vdn_rnn_smax.yaml", _PQN),
    "pqn_rnn": Baseline("QLearning/pqn_vdn_rnn.py", "QLearning/config/alg/pqn_vdn_rnn_smax.yaml", _PQN),
}
"""Cut down for 2 cores: the PPOs to the settings of our preset, and the PQNs to the better of two that were tried."""


class Finish:
    """Takes the place of `wandb.log`, which each script calls once an iteration."""

    def __init__(self, steps_per_iteration: int, limit: float) -> None:
        self._stride = steps_per_iteration
        self._limit = limit
        self._win_rates: list[float] = []

    def __call__(self, metrics: Mapping[str, Any], **_: Any) -> None:
        self._win_rates.append(float(metrics["win_rate" if "win_rate" in metrics else "returned_won_episode"]))
        steps = self._stride * np.arange(1, len(self._win_rates) + 1)
        reached = first_reached(steps, np.array(self._win_rates), RACE_GOAL) is not None
        if reached or self.seconds() > self._limit:
            self.report(reached)
            os._exit(0)  # a compiled loop cannot be left in any other way

    def seconds(self) -> float:
        return time.time() - psutil.Process().create_time()

    def report(self, reached: bool) -> None:
        figures = {
            "reached": reached,
            "wall_s": self.seconds(),
            "cpu_s": time.process_time(),
            "env_steps": self._stride * len(self._win_rates),
            "win_rate": np.nanmean(self._win_rates[-WINDOW // self._stride :]),
        }
        print(json.dumps(figures), flush=True)


def main() -> None:
    command = argparse.ArgumentParser("python -m benchmarks.jaxmarl_race", description=__doc__)
    command.add_argument("checkout", type=Path)
    command.add_argument("script", choices=BASELINES)
    command.add_argument("changes", nargs="*", metavar="KEY=VALUE", help="further keys of the script's configuration")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--seconds", type=float, default=900, help="after which it gives up")
    options = command.parse_args()
    baseline = BASELINES[options.script]
    if not (options.checkout / "baselines" / baseline.script).is_file():
        command.error(f"{options.checkout} is no checkout of JaxMARL.")
    changes: Any = OmegaConf.to_container(OmegaConf.from_dotlist(options.changes))
    config = configuration(options.checkout, baseline) | changes
    finish = Finish(config["NUM_ENVS"] * config["NUM_STEPS"], options.seconds)
    with mock.patch.dict("sys.modules", wandb=mock.Mock(log=finish)):
        train = training_function(options.checkout, baseline, changes | {"MAP_NAME": RACE_MAP, "WANDB_MODE": "offline"})
        jax.block_until_ready(jax.jit(train)(jax.random.PRNGKey(options.seed)))
        jax.effects_barrier()
    finish.report(reached=False)


if __name__ == "__main__":
    main()
