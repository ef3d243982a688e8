"""Training and scoring the trials of a search. Those that differ only in traced numbers use one compiled program."""

import logging
from typing import NamedTuple

import numpy as np

from envs_native import InputError, hardware
from envs_native.capabilities import RunsOnHost
from jaxmarl_lab.config import compose
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.runtime.errors import RunError
from jaxmarl_lab.runtime.machine import TooLarge
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.training import launch, sweep_folders
from jaxmarl_lab.training.jobs import run_training
from jaxmarl_lab.training.loop import Evaluations
from jaxmarl_lab.training.records import Record
from jaxmarl_lab.training.resuming import reopen
from jaxmarl_lab.training.search_state import SearchState, Trial
from jaxmarl_lab.training.seed_batches import SeedBatches

KEPT_PROGRAMS = 8
logger = logging.getLogger("jaxmarl_lab")


class Programs(NamedTuple):
    config: Config  # of the trial that they were built for
    batches: SeedBatches
    evaluations: Evaluations


class Trials:
    def __init__(self, root: RunFolder, state: SearchState, quiet: bool) -> None:
        self._root = root
        self._state = state
        self._quiet = quiet
        self._programs: dict[str, Programs] = {}  # by all but the traced keys, the one used last at the end

    def run(self, trial: Trial) -> Trial:
        """Begin it or go on with it, and return it with its outcome."""
        folder = RunFolder(self._root.path / trial.folder)
        try:
            asked = compose.compose(self._state.fixed | trial.values)
            if not folder.config.exists():
                self._create(folder, asked)
        except InputError as error:
            return self._refused(trial, error)
        with launch.locked(folder):
            config = reopen(folder, {})
            try:
                if not _is_finished(folder, config):
                    self._train(folder, config, sweep_folders.shared(asked, asked.as_dict()))
            except TooLarge as error:
                return self._refused(trial, error)
            except RunError as error:
                if not _is_finished(folder, config):  # as it is if every seed has diverged
                    raise
                logger.warning("%s", error)
        return self._scored(trial, folder)

    def _refused(self, trial: Trial, error: InputError) -> Trial:
        logger.warning("Trial %d cannot be trained, and counts as the worst: %s", trial.number, error)
        return trial.model_copy(update={"state": "refused"})

    def _create(self, folder: RunFolder, asked: Config) -> None:
        chosen = dict.fromkeys(self._state.chosen)
        (config,), batches = launch.prepare([asked], chosen, self._root.path, new=True)
        origin = launch.origin_of(config, batches)
        if isinstance(batches.algorithm.env, RunsOnHost):
            batches.algorithm.env.close()
        with folder.locked(), folder.drafting() as draft:
            launch.create(draft, config, origin)

    def _train(self, folder: RunFolder, config: Config, mark: str) -> None:
        programs = self._programs.pop(mark, None)
        if programs and not sweep_folders.reads_config(programs.config, config, None):
            programs.batches.retune([config.algo.settings.hyper()])
        else:
            _, batches = launch.prepare([config], {}, self._root.path)
            with hardware.using(config.train.chosen_hardware):
                programs = Programs(config, batches, Evaluations.of(batches, config.train))
        self._programs = dict([*self._programs.items(), (mark, programs)][-KEPT_PROGRAMS:])
        batches = programs.batches
        record = Record(config, folder, batches.shapes.learner.params, batches.own(0))
        hint = f"Continue the search with:\n  {self._root.resume_command}"
        display = launch.display_for(self._quiet)
        run_training(batches, [record], display, str(folder.path), lambda: hint, programs.evaluations)

    def _scored(self, trial: Trial, folder: RunFolder) -> Trial:
        """The mean over seeds at the last evaluation on the validation episodes. No test figure is read."""
        if (folder.read_summary() or {})["diverged"]:
            return trial.model_copy(update={"state": "diverged"})
        logged = folder.read_log("metrics.csv")
        last = logged["step"] == logged["step"].max()
        score = logged[self._state.metric][last].mean() if self._state.metric in logged else np.nan
        return trial.model_copy(update={"state": "finished", "score": float(score) if np.isfinite(score) else None})


def _is_finished(folder: RunFolder, config: Config) -> bool:
    summary = folder.read_summary()
    return bool(summary and is_final(summary, config.train.steps))
