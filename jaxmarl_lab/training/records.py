"""One run's share of a training: its best weights, its logs and its checkpoints."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from jaxmarl_lab.analysis.statistics import mean_and_stderr
from jaxmarl_lab.config import compose, fingerprints
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.episodes import FaultyEnv, Results
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.evaluation.summary import metrics_in
from jaxmarl_lab.storage.checkpoints import Restored, Weights
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.storage.logs import Logs, Row, episode_rows, seed_rows
from jaxmarl_lab.storage.pytrees import Share
from jaxmarl_lab.storage.selection import Selection
from jaxmarl_lab.storage.tracking import Tracker
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.trees import Params, PyTree, named_leaves, take, with_rows

ACTIVITIES = ("compile", "train", "evaluate", "checkpoint")

Faults = list[np.ndarray]
"""The `fault` [seeds, ...] of each set of env copies."""

logger = logging.getLogger("jaxmarl_lab")


class Record:
    """Every host has one, and makes the same calls with its `share` of the seeds. Host 0 writes the logs of all."""

    def __init__(self, config: Config, folder: RunFolder, params: Params, share: Share, label: str = "") -> None:
        """`params` gives the shapes of the weights; `label` tells the run from others that train with it."""
        self.config = config
        self.folder = folder
        self.share = share
        self._label = label
        self._select(Selection.start(with_rows(params, len(share.rows))))
        self._trained_from = 0 if config.train.init else config.algo.settings.first_update
        self._settings: dict[str, str] = {}
        self._logs: Logs | None = None
        self.seconds = {f"{activity}_seconds": 0.0 for activity in ACTIVITIES}

    def restore(self, restored: Restored, held: Share) -> None:
        own = np.searchsorted(held.rows, self.share.rows)
        self._select(take(restored.weights.selection, own).disregard_before(self._trained_from))
        self.seconds = {name: restored.timing[name] for name in self.seconds}

    @contextmanager
    def opened(self, step: int | None) -> Iterator[None]:
        """On host 0: keep the logs open within the block, as they stood at the checkpoint of `step`, or empty."""
        self._settings = fingerprints.of_training(compose.check(self.folder.read_config()))
        if step is None:
            self.folder.checkpoints.await_first()
        self.folder.snapshots.drop_after(step or 0)
        tracker = Tracker(self.config, self.folder.path) if self.config.train.wandb else None
        with closing(Logs(self.folder.path, step, tracker)) as self._logs:
            yield

    def timing(self, step: int) -> dict[str, Any]:
        return {name: round(seconds, 3) for name, seconds in self.seconds.items()} | {"env_steps": step}

    def log(self, step: int, params: Params, means: dict[str, np.ndarray], faults: Callable[[], Faults]) -> None:
        """`faults` is asked only if a seed has diverged."""
        before = self._healthy_seeds(step)
        self._append("train.csv", seed_rows(before, step, hosts.joined(means)))
        self._select(self.selection.note_divergence(params, means, step))
        for place in sorted(before.keys() - self._healthy_seeds(step).keys()):
            self.refuse_faulty_env(step, faults())
            seed = f"{before[place]} of {self._label}" if self._label else before[place]
            if not HERE.rank:
                logger.warning("Seed %s diverged by step %d, and keeps its last good weights.", seed, step)

    def note_evaluation(
        self, step: int, params: Params, results: Results, evaluator: Evaluator
    ) -> dict[str, np.ndarray]:
        """`results` are of all seeds. Returns each metric's mean for each healthy one."""
        results = metrics_in(results)
        means = {name: mean_and_stderr(values)[0] for name, values in results.items()}
        own = take(means, np.array(self.share.rows, int))
        selection = self.selection.note_evaluation(params, own, evaluator.spec, step, evaluator.edge(own))
        self._select(selection.disregard_before(self._trained_from))
        seeds = self._healthy_seeds(step)
        self._append("metrics.csv", seed_rows(seeds, step, means))
        self._append("episodes.csv", episode_rows(seeds, np.full(self.config.train.seeds, step), results))
        untrained = {} if step else {"train_seconds": 0.0}  # the first weights are evaluated once training is under way
        self._append("timing.csv", [{"step": step, **self.seconds, **untrained}])
        return {name: values[list(seeds)] for name, values in means.items()}

    def keep_snapshot(self, step: int, params: Params) -> None:
        weights = hosts.joined(named_leaves(params, "/"))
        if not HERE.rank:
            self.folder.snapshots.save(step, weights)

    def checkpoint(self, step: int, fetch_state: Callable[[], PyTree]) -> Callable[[], None]:
        """A write of the run as it stands now, for another thread."""
        selection = self.selection
        notes = {"timing": self.timing(step), "settings": self._settings}

        def write() -> None:
            state = fetch_state()
            weights = Weights(selection.latest(state.learner.params), selection)
            self.folder.checkpoints.save(step, weights, state, notes, self.share)

        return write

    def refuse_faulty_env(self, step: int, faults: Faults) -> None:
        """Raise RunError if the env has given a seed something that is not finite."""
        for fault in hosts.joined(named_leaves(faults, "/")).values():
            if fault.any():
                place = np.argwhere(fault)[0]
                when = f"in training, by step {step:,} of seed {self.config.train.seed_values[place[0]]}"
                raise FaultyEnv(int(fault[tuple(place)]), when)

    def _select(self, selection: Selection) -> None:
        self.selection = selection
        scores = {name: getattr(selection, name) for name in ("best_score", "best_step", "diverged_at")}
        self.standing = Selection(best=None, last_good=None, **hosts.joined(scores))  # of all seeds, without weights

    def _append(self, name: str, rows: list[Row]) -> None:
        if self._logs:
            self._logs.append(name, rows)

    def _healthy_seeds(self, step: int) -> dict[int, int]:
        seeds = self.config.train.seed_values
        healthy = self.standing.healthy_at(step)
        return {place: seed for place, seed in enumerate(seeds) if healthy[place]}
