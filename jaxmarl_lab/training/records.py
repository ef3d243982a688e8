"""One run's share of a training: its best weights, its logs and its checkpoints."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import jax
import numpy as np

from envs_native import EnvSpec
from jaxmarl_lab import rollout
from jaxmarl_lab.analysis.statistics import mean_and_stderr
from jaxmarl_lab.config import compose, fingerprints
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.episodes import FaultyEnv, Results
from jaxmarl_lab.storage.checkpoints import Restored, Weights
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.logs import Logs, episode_rows, seed_rows
from jaxmarl_lab.storage.selection import Selection
from jaxmarl_lab.storage.tracking import Tracker
from jaxmarl_lab.trees import Params, PyTree

ACTIVITIES = ("compile", "train", "evaluate", "checkpoint")

logger = logging.getLogger("jaxmarl_lab")


class Record:
    def __init__(self, config: Config, folder: RunFolder, params: Params, label: str = "") -> None:
        """`params` gives the shapes of the weights; `label` tells the run from others that train with it."""
        self.config = config
        self.folder = folder
        self._label = label
        self.selection = Selection.start(params)
        self._trained_from = 0 if config.train.init else config.algo.settings.first_update
        self.seconds = {f"{activity}_seconds": 0.0 for activity in ACTIVITIES}

    def restore(self, restored: Restored) -> None:
        self.selection = restored.weights.selection.disregard_before(self._trained_from)
        self.seconds = {name: restored.timing[name] for name in self.seconds}

    @contextmanager
    def opened(self, step: int | None) -> Iterator[None]:
        """Keep the logs open within the block, as they stood at the checkpoint of `step`, or empty."""
        self._settings = fingerprints.of_training(compose.check(self.folder.read_config()))
        self.folder.snapshots.drop_after(step or 0)
        tracker = Tracker(self.config, self.folder.path) if self.config.train.wandb else None
        with closing(Logs(self.folder.path, step, tracker)) as self._logs:
            yield

    def timing(self, step: int) -> dict[str, Any]:
        return {name: round(seconds, 3) for name, seconds in self.seconds.items()} | {"env_steps": step}

    def log(self, step: int, params: Params, means: dict[str, np.ndarray], state: Callable[[], PyTree]) -> None:
        """`state` fetches the learner, should a seed have diverged."""
        before = self._healthy_seeds(step)
        self._logs.append("train.csv", seed_rows(before, step, means))
        self.selection = self.selection.note_divergence(params, means, step)
        for place in sorted(before.keys() - self._healthy_seeds(step).keys()):
            self.refuse_faulty_env(step, state())
            seed = f"{before[place]} of {self._label}" if self._label else before[place]
            logger.warning("Seed %s diverged by step %d, and keeps its last good weights.", seed, step)

    def note_evaluation(self, step: int, params: Params, results: Results, spec: EnvSpec) -> dict[str, np.ndarray]:
        """Returns each metric's mean for each healthy seed."""
        means = {name: mean_and_stderr(values)[0] for name, values in results.items()}
        self.selection = self.selection.note_evaluation(params, means, spec, step).disregard_before(self._trained_from)
        seeds = self._healthy_seeds(step)
        self._logs.append("metrics.csv", seed_rows(seeds, step, means))
        self._logs.append("episodes.csv", episode_rows(seeds, np.full(self.config.train.seeds, step), results))
        untrained = {} if step else {"train_seconds": 0.0}  # the first weights are evaluated once training is under way
        self._logs.append("timing.csv", [{"step": step, **self.seconds, **untrained}])
        return {name: values[list(seeds)] for name, values in means.items()}

    def save(self, step: int, state: PyTree) -> None:
        self.refuse_faulty_env(step, state)
        weights = Weights(self.selection.latest(state.learner.params), self.selection)
        self.folder.checkpoints.save(step, weights, state, self.timing(step), self._settings)

    def refuse_faulty_env(self, step: int, state: PyTree) -> None:
        """Raise RunError if the env has given a seed something that is not finite."""
        for part in jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, rollout.Copies)):
            if isinstance(part, rollout.Copies) and part.fault is not None and part.fault.any():
                place = np.argwhere(part.fault)[0]
                when = f"in training, by step {step:,} of seed {self.config.train.seed_values[place[0]]}"
                raise FaultyEnv(int(part.fault[tuple(place)]), when)

    def _healthy_seeds(self, step: int) -> dict[int, int]:
        seeds = self.config.train.seed_values
        healthy = self.selection.healthy_at(step)
        return {place: seed for place, seed in enumerate(seeds) if healthy[place]}
