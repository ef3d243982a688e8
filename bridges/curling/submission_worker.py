"""The process in which one submission runs: `python -m bridges.curling.submission_worker CONNECTION LIFELINE`."""

import importlib.util
import math
import os
import random
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from bridges import worker
from bridges.processes import InterfaceError


class Range:
    """As much of a gym Box as the competition promises."""

    def __init__(self, low: float, high: float) -> None:
        self.low = np.array([low], np.float32)
        self.high = np.array([high], np.float32)
        self.shape = (1,)

    def sample(self) -> np.ndarray:
        return np.random.uniform(self.low, self.high).astype(np.float32)


class SubmissionServer:
    description = None

    def __init__(self, path: Path, ranges: list[tuple[float, float]]) -> None:
        self._path = path
        self._action_space = [Range(*limits) for limits in ranges]
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(path.parent))
        os.chdir(path.parent)

    def serve(self, order: int | Mapping[str, object]) -> tuple[float, float] | None:
        """An observation gets a force and a turn. A seed begins a new game."""
        if isinstance(order, int):
            self._load(order)
            return None
        answer = self._controller(order, self._action_space, True)
        try:
            force, turn = (float(np.ravel(part)[0]) for part in answer)
        except (TypeError, ValueError, IndexError):
            force = turn = math.nan
        if math.isnan(force) or math.isnan(turn):
            raise InterfaceError(f"my_controller should return [[force], [turn]], not {answer!r:.80}")
        return force, turn

    def close(self) -> None:
        pass

    def _load(self, seed: int) -> None:
        """The competition has no call that resets an agent, so all of its own modules are loaded afresh."""
        for name in [name for name, module in sys.modules.items() if self._owns(name, module)]:
            del sys.modules[name]
        _seed(seed)
        spec = importlib.util.spec_from_file_location("submission", self._path)
        assert spec and spec.loader
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if not hasattr(module, "my_controller"):
            raise InterfaceError("it defines no my_controller")
        self._controller = module.my_controller
        _seed(seed)  # again, for what it has only now imported

    def _owns(self, name: str, module: object) -> bool:
        """Whether the module is the submission's. Its folder may also hold a virtualenv, so the name must fit too."""
        top = self._path.parent / name.partition(".")[0]
        about = getattr(module, "__dict__", {})
        places = [about["__file__"]] if about.get("__file__") else about.get("__path__", [])
        return any(Path(place).is_relative_to(top) or Path(place).with_suffix("") == top for place in places)


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


if __name__ == "__main__":
    worker.main(Connection(int(sys.argv[1])), int(sys.argv[2]), SubmissionServer)
