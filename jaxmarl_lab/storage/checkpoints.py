"""A run's checkpoints: the newest two, each with every seed's latest and best weights and the whole learner."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envs_native import InputError
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.selection import Selection
from jaxmarl_lab.trees import Params, PyTree

KEPT = 2
logger = logging.getLogger("jaxmarl_lab")


class Weights(NamedTuple):
    """The small part of a checkpoint, which is read without the learner's replay."""

    latest: Params
    selection: Selection

    def choose(self, checkpoint: str) -> Params:
        return self.selection.best if checkpoint == "best" else self.latest


class Restored(NamedTuple):
    step: int
    weights: Weights
    learner: PyTree
    timing: dict[str, float]
    settings: dict[str, str]  # that it was trained with; none in format 1


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        """Newest first."""
        names = (path.name for path in self.folder.glob("*"))
        return sorted((int(name) for name in names if name.isascii() and name.isdigit()), reverse=True)

    def save(
        self, step: int, weights: Weights, learner: PyTree, timing: Mapping[str, float], settings: Mapping[str, str]
    ) -> None:
        """An old checkpoint goes only once the new one has opened, so a failed save leaves what there was."""
        self.folder.mkdir(exist_ok=True)
        try:
            self._sweep()
            notes = {"timing": dict(timing), "settings": dict(settings)}
            pytrees.save(self.folder / str(step), {"policy": weights, "learner": learner}, notes)
            for old in self.steps()[KEPT:]:
                (self.folder / str(old)).rename(self.folder / f"{old}.old-tmp")  # never half deleted under its name
        finally:
            self._sweep()

    def restore(self, params: Params, learner: PyTree = None) -> Restored:
        """The newest sound checkpoint, for weights shaped like `params`; with the learner, if its shapes are given."""
        templates = {"policy": Weights(params, Selection.start(params))}
        faults = []
        for step in self.steps():
            try:
                trees, notes = pytrees.load(
                    self.folder / str(step), templates | ({"learner": learner} if learner else {})
                )
            except pytrees.Damaged as error:
                faults.append(f"{self.folder / str(step)} is damaged ({error})")
                continue
            if faults:
                logger.warning("Checkpoint %s. Falling back to the one at step %d.", "; ".join(faults), step)
            return Restored(step, trees["policy"], trees.get("learner"), notes["timing"], notes.get("settings", {}))
        if faults:
            raise InputError(f"No checkpoint can be read: {'; '.join(faults)}.")
        raise InputError(f"{self.folder.parent} has no checkpoint yet.")

    def settings(self) -> dict[str, str]:
        """Those that the newest checkpoint was trained with. Format 1 holds none."""
        for step in self.steps():
            with suppress(pytrees.Damaged):
                return pytrees.read_notes(self.folder / str(step)).get("settings", {})
        return {}

    def set_aside_after(self, step: int) -> None:
        """Rename the damaged checkpoints that were passed over, so that their steps can be saved again."""
        for later in (self.folder / str(other) for other in self.steps() if other > step):
            earlier_cases = len(list(self.folder.glob(f"{later.name}.damaged*")))
            later.rename(later.with_suffix(f".damaged{earlier_cases or ''}"))

    def _sweep(self) -> None:
        for leftover in self.folder.glob("*-tmp*"):
            shutil.rmtree(leftover, ignore_errors=True)
