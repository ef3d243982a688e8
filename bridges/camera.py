"""Replaying an episode in a simulator that draws itself. It also runs as a worker, like `bridges.worker`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pkgutil import resolve_name

import numpy as np

from bridges.aliases import Kwargs
from bridges.processes import START_SECONDS, InterfaceError, Worker, gather, stop_all
from bridges.worker import in_process, main

Shot = tuple[np.ndarray, np.ndarray]
"""A picture [height, width, 3], and the row that the simulator last wrote."""


class Camera:
    """The episode of this `seed`, in the simulator that `target` makes from `arguments`."""

    def __init__(self, target: str, arguments: Kwargs, seed: int) -> None:
        kwargs = {**arguments["kwargs"], "render_mode": "rgb_array"}
        self._simulator = resolve_name(target)(**{**arguments, "kwargs": kwargs})
        self.description = self._simulator.description
        self._row = np.zeros(self.description.width, np.float32)
        self._frame = self.description.frame(self._row)
        self._simulator.reset(seed, self._frame)

    def serve(self, actions: np.ndarray) -> Shot:
        """After some more steps."""
        for action in actions:
            self._simulator.step(action, self._frame)
        picture = np.asarray(self._simulator.picture())
        if picture.ndim != 3:
            raise InterfaceError("with render_mode=rgb_array, its render() gives no picture")
        return picture, self._row

    def close(self) -> None:
        self._simulator.close()


@contextmanager
def filming(target: str, arguments: Kwargs, seed: int, timeout: float | None) -> Iterator[Callable[..., Shot]]:
    """`Camera.serve`, in a worker that has `timeout` seconds for each call, or without one in this process."""
    if timeout is None:
        with closing(in_process(Camera, target, arguments, seed)) as camera:
            yield partial(in_process, camera.serve)
        return
    workers = [Worker("bridges.camera")]

    def ask(message: object) -> Shot:
        workers[0].send(message)
        return gather(workers, max(START_SECONDS, timeout))[0]

    try:
        ask((target, arguments, seed))
        yield ask
    finally:
        stop_all(workers)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), int(sys.argv[2]), Camera)
