import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np

from jaxmarl_lab.training.seed_batches import SeedBatches

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"

SMALL_DGN = {
    "algo": "dgn",
    "seeds": 2,
    "seed": 5,
    "steps": 1024,
    "eval_every": 256,
    "episodes": 6,
    "validation_episodes": 4,
    "env.num_aircraft": 6,
    "env.size": 40,
    "env.max_steps": 40,
    "algo.hidden": 8,
    "algo.heads": 2,
    "algo.num_envs": 4,
    "algo.rollout_steps": 16,
    "algo.updates": 2,
    "algo.batch_size": 8,
    "algo.replay_frames": 256,
    "algo.warmup_steps": 128,
}
# An algorithm and an env that compile in a moment, for tests of the runner itself.
TOY = {
    "algo": "custom",
    "algo.target": "tests.probes:Drifter",
    "env": "custom",
    "env.target": "tests.probes:Dial",
    "algo.num_envs": 1,
    "algo.rollout_steps": 1,
    "steps": 20,
    "eval_every": 2,
    "episodes": 4,
    "validation_episodes": 4,
}


def words(values):
    return [f"{key}={value}" for key, value in values.items()]


def start_command(module, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", f"jaxmarl_lab.{module}", *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_command(module, *arguments, **environment):
    process = start_command(module, *arguments, **environment)
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out


def saved_step(folder):
    return max((int(path.name) for path in Path(folder).glob("checkpoints/*") if path.name.isdigit()), default=-1)


def wait_until(condition, process):
    deadline = time.monotonic() + 400
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_same_bits(left, right):
    assert jax.tree.structure(left) == jax.tree.structure(right)
    for one, other in zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True):
        assert np.asarray(one).tobytes() == np.asarray(other).tobytes()


def assert_same_run(left, right):
    for name in ("metrics.csv", "train.csv", "episodes.csv", "final_episodes.csv"):
        assert (left.path / name).read_bytes() == (right.path / name).read_bytes(), name
    for seed in left.seeds:
        for checkpoint in ("best", "latest"):
            assert_same_bits(left.policy(seed, checkpoint).params, right.policy(seed, checkpoint).params)


def at_step(monkeypatch, step, event):
    """Call `event` once, when training is about to go past `step`."""
    advance, pending = SeedBatches.advance, [event]

    def hooked(self, done, iterations):
        if done >= step and pending:
            pending.pop()()
        return advance(self, done, iterations)

    monkeypatch.setattr(SeedBatches, "advance", hooked)


def crash():
    raise SystemExit


@contextmanager
def compilations():
    """The names of the programs that are compiled, or fetched from the cache on disk, within the block."""
    names = []

    def note(event, seconds, **about):
        if event.endswith("backend_compile_duration"):
            names.append(about["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def read_json(path):
    return json.loads(Path(path).read_text())
