"""The training loop. Between chunks of the compiled program it logs, evaluates and saves."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import jax
import numpy as np

from envs_native.capabilities import is_hosted
from jaxmarl_lab import keys
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.episodes import learned
from jaxmarl_lab.evaluation.matches import Evaluator
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.runtime.signals import StopRequest
from jaxmarl_lab.runtime.simulators import logged
from jaxmarl_lab.storage.checkpoints import Restored
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.multi_host import Leader
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, PyTree

EVALUATIONS = 20  # over the schedule, unless eval_every is given
LOGS_PER_EVALUATION = 5
# How long a signal or a checkpoint may have to wait. A call maps its working memory anew, which can take 0.1 s.
CHUNK_SECONDS = 2.0


class Training:
    """Of one run, or of those points of a sweep that share a program; each has one of the `records`.

    Logs and evaluations fall on fixed steps. The clock decides only when to save, so it changes no result.
    Training does not wait for the evaluation's program: the first weights are kept, and evaluated a little later.
    """

    def __init__(self, batches: SeedBatches, records: Sequence[Record], display: Display) -> None:
        self.batches = batches
        self.records = records
        self._display = display
        self._learners = Leader(batches, [record.config for record in records]) if HERE.count > 1 else batches
        algorithm = batches.algorithm
        settings = records[0].config.train
        self.evaluator = Evaluator(algorithm.env, algorithm)
        self._settings = settings
        self._spec = self.evaluator.spec
        self._stride = algorithm.config.steps_per_iteration
        self._last = -(-settings.steps // self._stride)
        self._evaluate_every = max(1, round((settings.eval_every or settings.horizon / EVALUATIONS) / self._stride))
        self._log_every = max(1, self._evaluate_every // LOGS_PER_EVALUATION)
        episodes = max(settings.episodes, settings.validation_episodes)
        self.runner = self.evaluator.runner(learned(algorithm), episodes, settings.seeds)
        self.references = self.evaluator.references(settings.episodes)
        self._iteration = 0
        self.restored = False
        self._first_params: list[Params] = []  # of each point, until they have been evaluated
        self._saved_step: int | None = None
        self.latest: list[Params] = []  # each point's last weights, once training has ended

    @property
    def step(self) -> int:
        return self._iteration * self._stride

    @property
    def healthy(self) -> bool:
        """Some seed has not diverged."""
        return any(record.selection.healthy.any() for record in self.records)

    def restore(self, checkpoints: Sequence[Restored]) -> None:
        """From one checkpoint for each record, all of the same step."""
        for record, checkpoint in zip(self.records, checkpoints, strict=True):
            record.restore(checkpoint)
        self._learners.restore([checkpoint.learner for checkpoint in checkpoints])
        self._iteration = checkpoints[0].step // self._stride
        self.restored = True
        self._saved_step = self.step

    def run(self, stop: StopRequest, initial_params: Sequence[Params] | None = None) -> None:
        """Train until the last step or until every seed has diverged. A signal saves, then raises KeyboardInterrupt."""
        self._display.phase("compiling")
        with self._timed("compile"):
            programs = compiling.compile_all(self._programs(initial_params))
            self.batches.refuse_if_too_large(self.records[0].folder.path, programs)
            if not self.restored:
                self._learners.start(initial_params)
                self._first_params = [
                    jax.tree.map(np.array, self._learners.params(point)) for point in range(len(self.records))
                ]
            if len(self.batches.devices) > 1:
                self._learners.advance(0, 0)  # each further device compiles on its first call
        self._display.phase("training")
        for_evaluations = self.runner.lower(self.batches.shapes.learner.params)
        for_the_end = (program for runner in self.references.values() for program in runner.lower(None))
        with ExitStack() as stack:
            for record in self.records:
                stack.enter_context(record.opened(self.step if self.restored else None))
            self._runner_ready, _ = stack.enter_context(compiling.in_background(for_evaluations, for_the_end))
            stop.deferred = True
            self._loop(stop)
            if stop.signal:
                raise KeyboardInterrupt
            stop.deferred = False
        self.latest = [self._latest_params(point) for point in range(len(self.records))]
        self._learners.release()  # the replay is not needed for the final evaluation

    def _loop(self, stop: StopRequest) -> None:
        chunk = 1
        self._saved_at = time.monotonic()
        # The first save precedes the second evaluation, so that a run with results and no checkpoint has lost it.
        first_save = min(self._evaluate_every, self._last) - self._log_every
        if is_hosted(self.batches.algorithm.env):
            first_save = 0  # a simulator that cannot evaluate says so at once
        while self._iteration < self._last and self.healthy and not stop.signal:
            if self._first_params and self._iteration >= first_save:
                self._save()
            chunk = self._advance(chunk)
            due = self._iteration % self._evaluate_every == 0 or self._iteration == self._last
            if due or self._iteration % self._log_every == 0:
                for point, means in enumerate(self._learners.drain_logs()):
                    self.records[point].log(
                        self.step, self._learners.params(point), means, partial(self._learners.state, point)
                    )
            if due and self.healthy:
                self._evaluate(self.step, self._latest_params)
            if time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds:
                self._save()
        if self._saved_step != self.step:
            self._save()

    def _programs(self, initial_params: Sequence[Params] | None) -> Iterator[jax.stages.Lowered]:
        if not self.restored:
            yield self.batches.lower_start(initial_params)  # which compiles while the larger one is traced
        yield self.batches.lower_advance()

    def _advance(self, chunk: int) -> int:
        """Run up to `chunk` iterations, stopping where something is due. Returns the size for the next chunk."""
        ahead = [every - self._iteration % every for every in (self._log_every, self._evaluate_every)]
        count = min(chunk, self._last - self._iteration, *ahead)
        began = time.perf_counter()
        with self._timed("train"), logged(self.batches.algorithm.env):
            self._learners.advance(self._iteration, count)
        self._iteration += count
        self._display.advance(self.step, self._last * self._stride)
        return max(1, min(2 * chunk, int(count * CHUNK_SECONDS / (time.perf_counter() - began))))

    def _latest_params(self, point: int) -> Params:
        return self.records[point].selection.latest(self._learners.params(point))

    def _evaluate(self, step: int, params_of: Callable[[int], PyTree]) -> None:
        with self._timed("compile"):
            self._runner_ready.result()
        found = []
        for point, record in enumerate(self.records):
            if record.selection.healthy_at(step).any():
                with self._timed("evaluate"):
                    params = params_of(point)
                    results = self.runner.play(params, keys.VALIDATION, 0, self._settings.validation_episodes)
                    if self.evaluator.opponent and self._settings.snapshots:
                        record.folder.snapshots.save(step, params)
                found.append(record.note_evaluation(step, params, results, self._spec))
        names = [name for name in self._spec.headline if name in found[0]]
        figures = {name: float(np.concatenate([means[name] for means in found]).mean()) for name in names}
        seconds = sum(record.seconds["train_seconds"] for record in self.records) if step else 0.0
        self._display.evaluated(step, self._last * self._stride, seconds, figures)

    def _save(self) -> None:
        if self._first_params:
            self._evaluate(0, self._first_params.__getitem__)
            self._first_params = []
        with self._timed("checkpoint"):
            for point, record in enumerate(self.records):
                record.save(self.step, self._learners.state(point))
            gc.collect(1)  # Orbax leaves the arrays in reference cycles
        self._saved_step = self.step
        self._saved_at = time.monotonic()

    @contextmanager
    def _timed(self, activity: str) -> Iterator[None]:
        """Runs that train together are each charged an equal share."""
        began = time.perf_counter()
        yield
        for record in self.records:
            record.seconds[f"{activity}_seconds"] += (time.perf_counter() - began) / len(self.records)
