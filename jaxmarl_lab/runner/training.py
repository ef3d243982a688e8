"""The training loop. Between chunks of the compiled program it logs, evaluates and saves."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import jax
import numpy as np

from jaxmarl_lab.analysis.statistics import mean_and_stderr
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.runner import compiling, keys
from jaxmarl_lab.runner.checkpoints import Restored, Weights
from jaxmarl_lab.runner.display import Display
from jaxmarl_lab.runner.episodes import learned
from jaxmarl_lab.runner.folder import RunFolder
from jaxmarl_lab.runner.logs import Logs, episode_rows, seed_rows
from jaxmarl_lab.runner.matches import Examiner
from jaxmarl_lab.runner.program import Program
from jaxmarl_lab.runner.selection import Selection
from jaxmarl_lab.runner.signals import StopRequest
from jaxmarl_lab.runner.simulators import logged

EVALUATIONS = 20  # over the schedule, unless eval_every is given
LOGS_PER_EVALUATION = 5
CHUNK_SECONDS = 0.5  # how long the progress bar, a signal or a checkpoint may have to wait
ACTIVITIES = ("compile", "train", "evaluate", "checkpoint")

logger = logging.getLogger("jaxmarl_lab")


class Training:
    """Logs and evaluations fall on fixed steps. The clock decides only when to save, so it changes no result."""

    def __init__(self, program: Program, settings: TrainSettings, folder: RunFolder, display: Display) -> None:
        self._program, self._settings, self._folder, self._display = program, settings, folder, display
        algorithm = program.algorithm
        self.examiner = Examiner(algorithm.env, algorithm)
        self._spec, self._stride = self.examiner.spec, algorithm.config.steps_per_iteration
        self._last = -(-settings.steps // self._stride)
        self._evaluate_every = max(1, round((settings.eval_every or settings.horizon / EVALUATIONS) / self._stride))
        self._log_every = max(1, self._evaluate_every // LOGS_PER_EVALUATION)
        episodes = max(settings.episodes, settings.validation_episodes)
        self.player = self.examiner.player(learned(algorithm), episodes, settings.seeds)
        self.references = self.examiner.references(settings.episodes)
        self.selection = Selection.start(program.shapes.learner.params)
        self._seconds = {f"{activity}_seconds": 0.0 for activity in ACTIVITIES}
        self._iteration = 0

    @property
    def step(self) -> int:
        return self._iteration * self._stride

    @property
    def timing(self) -> dict[str, Any]:
        return {name: round(seconds, 3) for name, seconds in self._seconds.items()} | {"env_steps": self.step}

    def restore(self, restored: Restored) -> None:
        self._iteration, self.selection = restored.step // self._stride, restored.weights.selection
        self._seconds = {name: restored.timing[name] for name in self._seconds}
        self._state = jax.device_put(restored.learner, may_alias=False)  # it will be donated
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def run(self, stop: StopRequest, restored: bool, initial_params: Any = None) -> None:
        """Train until the last step or until every seed has diverged. A signal saves, then raises KeyboardInterrupt."""
        self._display.phase("compiling")
        with self._timed("compile"):
            compiling.compile_all(self._programs(restored, initial_params))
            if not restored:
                self._state = jax.block_until_ready(self._program.start(initial_params))
        self._display.phase("training")
        for_the_end = (program for player in self.references.values() for program in player.lower(None))
        self._folder.snapshots.drop_after(self.step)
        logs = Logs(self._folder.path, self.step if restored else None)
        with closing(logs), compiling.in_background(for_the_end):
            stop.deferred = True
            if not restored:
                self._evaluate(logs)
                self._save()
            chunk = 1
            while self._iteration < self._last and self.selection.healthy.any() and not stop.signal:
                chunk = self._advance(chunk)
                due = self._iteration % self._evaluate_every == 0 or self._iteration == self._last
                if due or self._iteration % self._log_every == 0:
                    self._log(logs)
                if due and self.selection.healthy.any():
                    self._evaluate(logs)
                if time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds:
                    self._save()
            if self._saved_step != self.step:
                self._save()
            if stop.signal:
                raise KeyboardInterrupt
            stop.deferred = False
        del self._state  # the replay is not needed for the final evaluation

    def _programs(self, restored: bool, initial_params: Any) -> Iterator[jax.stages.Lowered]:
        yield self._program.lower_advance()
        if not restored:
            yield self._program.lower_start(initial_params)
        yield from self.player.lower(self._program.shapes.learner.params)

    def _advance(self, chunk: int) -> int:
        """Run up to `chunk` iterations, stopping where something is due. Returns the size for the next chunk."""
        ahead = [every - self._iteration % every for every in (self._log_every, self._evaluate_every)]
        count, began = min(chunk, self._last - self._iteration, *ahead), time.perf_counter()
        with self._timed("train"), logged(self._program.algorithm.env):
            self._state = self._program.advance(self._state, self._iteration, count)
        self._iteration += count
        self._display.advance(self.step, self._last * self._stride)
        return max(1, min(2 * chunk, int(count * CHUNK_SECONDS / (time.perf_counter() - began))))

    def _log(self, logs: Logs) -> None:
        self._state, means = self._program.drain_logs(self._state)
        before = self._healthy_seeds()
        logs.append("train.csv", seed_rows(before, self.step, means))
        self.selection = self.selection.note_divergence(self._state.learner.params, means, self.step)
        for place in sorted(before.keys() - self._healthy_seeds().keys()):
            logger.warning("Seed %d diverged by step %d, and keeps its last good weights.", before[place], self.step)

    def _evaluate(self, logs: Logs) -> None:
        with self._timed("evaluate"):
            params = self.selection.latest(self._state.learner.params)
            results = self.player.play(params, keys.VALIDATION, 0, self._settings.validation_episodes)
            if self.examiner.opponent and self._settings.snapshots:
                self._folder.snapshots.save(self.step, params)
        means = {name: mean_and_stderr(values)[0] for name, values in results.items()}
        self.selection = self.selection.note_evaluation(params, means, self._spec, self.step)
        seeds = self._healthy_seeds()
        logs.append("metrics.csv", seed_rows(seeds, self.step, means))
        logs.append("episodes.csv", episode_rows(seeds, np.full(self._settings.seeds, self.step), results))
        logs.append("timing.csv", [{"step": self.step, **self._seconds}])
        figures = {name: float(means[name][list(seeds)].mean()) for name in self._spec.headline if name in means}
        self._display.evaluated(self.step, self._last * self._stride, self._seconds["train_seconds"], figures)

    def _save(self) -> None:
        with self._timed("checkpoint"):
            weights = Weights(self.selection.latest(self._state.learner.params), self.selection)
            self._folder.checkpoints.save(self.step, weights, self._state, self.timing)
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def _healthy_seeds(self) -> dict[int, int]:
        return {place: seed for place, seed in enumerate(self._settings.seed_values) if self.selection.healthy[place]}

    @contextmanager
    def _timed(self, activity: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds[f"{activity}_seconds"] += time.perf_counter() - began
