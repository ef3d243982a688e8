"""The training loop. Between chunks of the compiled program it logs, evaluates and starts to save. All hosts run it."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from envs_native.capabilities import is_hosted
from jaxmarl_lab import keys
from jaxmarl_lab.config.schema import TrainSettings
from jaxmarl_lab.display.terminal import Display
from jaxmarl_lab.evaluation.episodes import Results, learned
from jaxmarl_lab.evaluation.matches import VS_BEST, Evaluator
from jaxmarl_lab.runs.seed_runner import SeedRunner, episodes_for, width_for
from jaxmarl_lab.runtime import compiling
from jaxmarl_lab.runtime.signals import StopRequest
from jaxmarl_lab.runtime.simulators import logged
from jaxmarl_lab.storage.checkpoints import Restored
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.hosts import HERE
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.saving import Saver
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, concatenate, size_in_bytes

EVALUATIONS = 20  # over the schedule, unless eval_every is given
LOGS_PER_EVALUATION = 5
# How long a signal or a checkpoint may have to wait. A call maps its working memory anew, which can take 0.1 s.
CHUNK_SECONDS = 2.0


class Evaluations(NamedTuple):
    """The programs that measure a training's weights and the baselines. The trials of a search share them."""

    evaluator: Evaluator
    runner: SeedRunner
    references: dict[str, Any]
    duels: SeedRunner | None  # where matches are played, for those against the best weights so far

    @classmethod
    def of(cls, batches: SeedBatches, settings: TrainSettings) -> Self:
        algorithm = batches.algorithm
        evaluator = Evaluator(algorithm.env, algorithm)
        episodes = episodes_for(settings.validation_episodes, settings.episodes)
        width = width_for(algorithm.env, settings.seeds, batches.own_rows)
        runner = SeedRunner(algorithm.env, evaluator, learned(algorithm), episodes, width)
        references = {} if HERE.rank else evaluator.references(settings.episodes)
        duels = evaluator.opponent and SeedRunner(
            algorithm.env, None, learned(algorithm), settings.validation_episodes, width
        )
        return cls(evaluator, runner, references, duels)


class Training:
    """Of one run, or of those points of a sweep that share a program; each has one of the `records`.

    Logs and evaluations fall on fixed steps. The clock decides only when to save, so it changes no result.
    Training does not wait for the evaluation's program: the first weights are kept, and evaluated a little later.
    """

    def __init__(
        self, batches: SeedBatches, records: Sequence[Record], display: Display, evaluations: Evaluations | None = None
    ) -> None:
        self.batches = batches
        self.records = records
        self._display = display
        algorithm = batches.algorithm
        settings = records[0].config.train
        self.evaluator, self.runner, self.references, self._duels = evaluations or Evaluations.of(batches, settings)
        self._settings = settings
        self._spec = self.evaluator.spec
        self._stride = algorithm.config.steps_per_iteration
        self._last = -(-settings.steps // self._stride)
        self._evaluate_every = max(1, round((settings.eval_every or settings.horizon / EVALUATIONS) / self._stride))
        self._log_every = max(1, self._evaluate_every // LOGS_PER_EVALUATION)
        self.saver = Saver(settings.checkpoint_seconds, len(records) * size_in_bytes(batches.shapes) // HERE.count)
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
        return any(record.standing.healthy.any() for record in self.records)

    def restore(self, checkpoints: Sequence[Restored]) -> None:
        """From one checkpoint for each record, all of the same step."""
        for point, checkpoint in enumerate(checkpoints):
            self.records[point].restore(checkpoint, self.batches.held(point))
        self.batches.restore([checkpoint.learner for checkpoint in checkpoints])
        self._iteration = checkpoints[0].step // self._stride
        self.restored = True
        self._saved_step = self.step

    def run(self, stop: StopRequest, initial_params: Sequence[Params] | None = None) -> None:
        """Train until the last step or until every seed has diverged. A signal saves, then raises KeyboardInterrupt.

        The last checkpoint is still being written when it returns.
        """
        self._display.phase("compiling")
        with self.timed("compile"):
            programs = compiling.compile_all(self._programs(initial_params))
            self.batches.refuse_if_too_large(self.records[0].folder.path, programs)
            if not self.restored:
                self.batches.start(initial_params)
                self._first_params = [self.batches.params(point) for point in range(len(self.records))]
            if len(self.batches.devices) > 1:
                self.batches.advance(0, 0)  # each further device compiles on its first call
        self._display.phase("training")
        shapes = self.batches.shapes.learner.params
        for_evaluations = chain(self.runner.lower(shapes), self._duels.lower((shapes, shapes)) if self._duels else ())
        for_the_end = (program for runner in self.references.values() for program in runner.lower(None))
        with ExitStack() as stack:
            for record in () if HERE.rank else self.records:
                stack.enter_context(record.opened(self.step if self.restored else None))
            self._runner_ready, _ = stack.enter_context(compiling.in_background(for_evaluations, for_the_end))
            stop.deferred = True
            self._loop(stop)
            self._save(final=True)
            if self._stopping(stop):
                self.saver.wait()
                raise KeyboardInterrupt
            stop.deferred = False
            if stop.signal:
                raise KeyboardInterrupt
        self.latest = self._latest_params()
        self.batches.release()  # the replay is not needed for the final evaluation

    def play(
        self, params: Sequence[Params], purpose: int, episodes: int, runner: SeedRunner | None = None
    ) -> list[Results]:
        """From this host's weights of some runs, the results of all their seeds."""
        with self.timed("evaluate"):
            results = (runner or self.runner).play(concatenate(params), purpose, 0, episodes)
            results = hosts.joined(results)  # the hosts' rows follow each other, within a run and from run to run
        by_run = {name: np.split(values, len(params)) for name, values in results.items()}
        return [{name: parts[at] for name, parts in by_run.items()} for at in range(len(params))]

    @contextmanager
    def timed(self, activity: str) -> Iterator[None]:
        """Runs that train together are each charged an equal share."""
        began = time.perf_counter()
        yield
        for record in self.records:
            record.seconds[f"{activity}_seconds"] += (time.perf_counter() - began) / len(self.records)

    def _loop(self, stop: StopRequest) -> None:
        chunk = 1
        first_evaluation = min(self._evaluate_every, self._last) - self._log_every
        if is_hosted(self.batches.algorithm.env):
            first_evaluation = 0  # a simulator that cannot evaluate says so at once
        self.saver.restart_clock()
        while self._iteration < self._last and self.healthy and not self._stopping(stop):
            if self._first_params and self._iteration >= first_evaluation:
                self._evaluate_first_params()
                if self.saver.is_cheap:
                    self._save()
            chunk = self._advance(chunk)
            due = self._iteration % self._evaluate_every == 0 or self._iteration == self._last
            if due or self._iteration % self._log_every == 0:
                for point, means in enumerate(self.batches.drain_logs()):
                    faults = partial(self.batches.faults, point)
                    self.records[point].log(self.step, self.batches.params(point), means, faults)
            if due and self.healthy:
                self._evaluate(self.step, self._latest_params())
            if self.saver.is_due():
                self._save()

    def _stopping(self, stop: StopRequest) -> bool:
        """Whether any host has had a signal."""
        if stopping := any(hosts.gather(bool(stop.signal))):
            stop.signal = stop.signal or signal.SIGTERM  # not SIGINT, of which a second one would not wait to save
        return stopping

    def _programs(self, initial_params: Sequence[Params] | None) -> Iterator[jax.stages.Lowered]:
        if not self.restored:
            yield self.batches.lower_start(initial_params)  # which compiles while the larger one is traced
        yield self.batches.lower_advance()

    def _advance(self, chunk: int) -> int:
        """Run up to `chunk` iterations, stopping where something is due. Returns the size for the next chunk."""
        ahead = [every - self._iteration % every for every in (self._log_every, self._evaluate_every)]
        count = min(chunk, self._last - self._iteration, *ahead)
        hosts.barrier()  # a host that has failed must not leave the others in a split learner's collectives
        began = time.perf_counter()
        with self.timed("train"), logged(self.batches.algorithm.env):
            self.batches.advance(self._iteration, count)
            seconds = max(hosts.gather(time.perf_counter() - began))
        self._iteration += count
        self._display.advance(self.step, self._last * self._stride)
        return max(1, min(2 * chunk, int(count * CHUNK_SECONDS / seconds)))

    def _latest_params(self) -> list[Params]:
        return [record.selection.latest(self.batches.params(point)) for point, record in enumerate(self.records)]

    def _evaluate_first_params(self) -> None:
        if self._first_params:
            self._evaluate(0, self._first_params)
            self._first_params = []

    def _evaluate(self, step: int, params: Sequence[Params]) -> None:
        with self.timed("compile"):
            self._runner_ready.result()
        alive = [point for point, record in enumerate(self.records) if record.standing.healthy_at(step).any()]
        played = self.play([params[point] for point in alive], keys.VALIDATION, self._settings.validation_episodes)
        if self._duels and step:
            pairs = [(params[point], self.records[point].selection.best) for point in alive]
            duels = self.play(pairs, keys.VALIDATION, self._settings.validation_episodes, self._duels)
            played = [own | {VS_BEST: duel["match_score"]} for own, duel in zip(played, duels, strict=True)]
        found = []
        for point, results in zip(alive, played, strict=True):
            if self.evaluator.opponent and self._settings.snapshots:
                self.records[point].keep_snapshot(step, params[point])
            found.append(self.records[point].note_evaluation(step, params[point], results, self.evaluator))
        names = [name for name in self._spec.headline if name in found[0]]
        figures = {name: float(np.concatenate([means[name] for means in found]).mean()) for name in names}
        seconds = sum(record.seconds["train_seconds"] for record in self.records) if step else 0.0
        self._display.evaluated(step, self._last * self._stride, seconds, figures)

    def _save(self, final: bool = False) -> None:
        """Start to write a checkpoint. After a `final` one there is no more training."""

        def writes() -> list[Callable[[], None]]:
            for point, record in enumerate(self.records):
                record.refuse_faulty_env(self.step, self.batches.faults(point))
            state = self.batches.snapshot(final)
            return [record.checkpoint(self.step, partial(state, point)) for point, record in enumerate(self.records)]

        if self._saved_step != self.step:
            self._evaluate_first_params()
            with self.timed("checkpoint"):
                self.saver.save(writes)
            self._saved_step = self.step
