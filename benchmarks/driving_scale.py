"""A dataset of 10,000 scenes beside one of 100: the time to compile, the memory, and whether a resume is exact."""

import pickle
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxmarl_lab
from benchmarks.common import print_table, train
from envs_native.driving.data.datasets import load_dataset
from envs_native.driving.data.pickled import Pickled
from envs_native.driving.synthetic.scenarios import synthetic_scenario

COUNTS = (100, 10_000)
FIRST = 3_000_000
STEPS = 200_000
KEYS = ("algo=apg", "env.synthetic_scenes=0", "episodes=20", "validation_episodes=5", f"schedule_steps={STEPS}")


def _turned(scenario: Pickled, angle: float) -> Pickled:
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], np.float32)
    turned = pickle.loads(pickle.dumps(scenario))
    for track in turned["tracks"].values():
        track["state"]["position"][:, :2] @= rotation
        track["state"]["heading"] += angle
    for feature in turned["map_features"].values():
        feature["polyline"] = feature["polyline"] @ rotation
    for light in turned["dynamic_map_states"].values():
        light["stop_point"][:2] = light["stop_point"][:2] @ rotation
    return turned


def _dataset(folder: Path, count: int) -> Path:
    """The same 100 scenes, each time at another angle, which is far quicker than to simulate new ones."""
    if not folder.exists():
        folder.mkdir(parents=True)
        for number in range(COUNTS[0]):
            scenario = synthetic_scenario(FIRST + number)
            for place in range(number, count, COUNTS[0]):
                (folder / f"{place}.pkl").write_bytes(pickle.dumps(_turned(scenario, place / count), protocol=4))
    return folder


def scale(out: Path) -> None:
    rows = []
    for count in COUNTS:
        scenes = _dataset(out / f"scenes-{count}", count)
        readings = []
        for _ in range(2):
            began = time.perf_counter()
            load_dataset(scenes)
            readings.append(f"{time.perf_counter() - began:.0f}")
        whole, parts = (out / f"scale-{count}-{name}" for name in ("whole", "parts"))
        with tempfile.TemporaryDirectory() as cache:
            cold = {"JAX_COMPILATION_CACHE_DIR": cache}
            summary = train(whole, *KEYS, f"env.scenarios={scenes}", f"steps={STEPS}", environment=cold)
            if count == COUNTS[-1]:
                train(parts, *KEYS, f"env.scenarios={scenes}", f"steps={STEPS // 3}", environment=cold)
        timing = summary["timing"]
        figures = timing["compile_seconds"], summary["peak_bytes"] / 1e6, timing["env_steps"] / timing["train_seconds"]
        rows.append([f"{count:,}", *readings, *(f"{figure:,.0f}" for figure in figures)])
    print_table(["scenes", "first reading, s", "from the cache, s", "compiling, s", "peak MB", "steps a second"], rows)
    runs = jaxmarl_lab.load(whole), jaxmarl_lab.fit(resume=parts, steps=STEPS, quiet=True)
    same = jax.tree.map(np.array_equal, *(run.policy(checkpoint="latest").params for run in runs))
    print(f"After a resume the weights are {'the same' if jax.tree.all(same) else 'NOT the same'}.")
