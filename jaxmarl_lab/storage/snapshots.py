"""The weights of every seed at each evaluation, which a run that plays matches keeps for its round robin."""

import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmarl_lab.storage.files import replacing
from jaxmarl_lab.storage.pytrees import Damaged
from jaxmarl_lab.trees import named_leaves


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def steps(self) -> list[int]:
        """Oldest first."""
        return sorted(int(path.stem) for path in self._folder.glob("*.npz") if path.stem.isdecimal())

    def save(self, step: int, params: Any) -> None:
        self._folder.mkdir(exist_ok=True)
        with replacing(self._folder / f"{step}.npz") as draft:
            np.savez(draft, **named_leaves(params, "/"))

    def load(self, step: int, like: Any) -> Any:
        try:
            with np.load(self._folder / f"{step}.npz") as stored:
                leaves = [stored[name].reshape(leaf.shape) for name, leaf in named_leaves(like, "/").items()]
                return jax.tree.unflatten(jax.tree.structure(like), leaves)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise Damaged(str(error)) from None

    def drop_after(self, step: int) -> None:
        """Those that are ahead of the checkpoint from which a run goes on; they will be taken again."""
        for later in self.steps():
            if later > step:
                (self._folder / f"{later}.npz").unlink()
