"""A run's checkpoints: the newest two, each with every seed's latest and best weights and the whole learner."""

import logging
import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envs_native import InputError
from jaxmarl_lab.storage import pytrees
from jaxmarl_lab.storage.pytrees import Notes, Share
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
        self.none_yet = folder / "none_yet"  # tells a run that has not saved so far from one that lost its checkpoints

    def await_first(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.none_yet.touch()

    def steps(self) -> list[int]:
        """Newest first."""
        names = (path.name for path in self.folder.glob("*"))
        return sorted((int(name) for name in names if name.isascii() and name.isdigit()), reverse=True)

    def save(self, step: int, weights: Weights, learner: PyTree, notes: Notes, share: Share) -> None:
        """Every host calls it, with its rows. `notes` has the `timing` and the `settings` of a `Restored`.

        An old checkpoint goes only once the new one has opened, so a failed save leaves what there was.
        """
        trees = {"policy": weights, "learner": learner}
        if not share.is_primary:
            return pytrees.save(self.folder / str(step), trees, notes, share)
        try:
            self._sweep()
            pytrees.save(self.folder / str(step), trees, notes, share)
            self.none_yet.unlink(missing_ok=True)
            for old in self.steps()[KEPT:]:
                (self.folder / str(old)).rename(self.folder / f"{old}.old-tmp")  # never half deleted under its name
        finally:
            self._sweep()

    def restore(
        self, params: Params, learner: PyTree = None, share: Share | None = None, up_to: float = math.inf
    ) -> Restored:
        """The newest sound checkpoint, for weights shaped like `params`; with the learner, if its shapes are given."""
        templates = {"policy": Weights(params, Selection.start(params))} | ({"learner": learner} if learner else {})
        faults = []
        for step in (step for step in self.steps() if step <= up_to):
            try:
                trees, notes = pytrees.load(self.folder / str(step), templates, share)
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
