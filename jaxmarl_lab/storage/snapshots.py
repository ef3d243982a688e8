"""The weights of every seed at each evaluation, which a run that plays matches keeps for its round robin."""

import zipfile
from pathlib import Path

import numpy as np

from jaxmarl_lab.storage.files import replacing
from jaxmarl_lab.storage.pytrees import Damaged, Misfit, rebuild
from jaxmarl_lab.trees import Params, PyTree, named_leaves


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        """Oldest first."""
        return sorted(int(path.stem) for path in self._folder.glob("*.npz") if path.stem.isdecimal())

    def save(self, step: int, params: Params) -> None:
        self._folder.mkdir(exist_ok=True)
        with replacing(self._folder / f"{step}.npz") as draft:
            np.savez(draft, **named_leaves(params, "/"))

    def load(self, step: int, like: PyTree) -> Params:
        try:
            with np.load(self._folder / f"{step}.npz") as stored:
                arrays = {name.replace("/", "."): array for name, array in stored.items() if array.size}
            return rebuild(like, arrays, run_format=1)  # a snapshot does not say, and today's passes unchanged
        except (OSError, ValueError, Misfit, EOFError, zipfile.BadZipFile) as error:
            raise Damaged(str(error)) from None

    def drop_after(self, step: int) -> None:
        """Those that are ahead of the checkpoint from which a run goes on; they will be taken again."""
        for later in self.steps():
            if later > step:
                (self._folder / f"{later}.npz").unlink()
