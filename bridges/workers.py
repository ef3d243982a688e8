"""A pool of simulators, spread over worker processes or held in this one."""

import secrets
import weakref

import numpy as np

from bridges.aliases import Kwargs
from bridges.processes import START_SECONDS, Worker, gather, stop_all
from bridges.simulator import Description, SimulatorGroup, StepRequest
from bridges.worker import in_process

HINT = " (env.timeout)"


class Pool:
    """Starts when it is first needed, and again after `close`. An episode stays with the worker that began it.

    `target` is the `module:Class` of a Simulator, which is built from `arguments`. With no `workers` the simulators run
    in this process, where nothing can interrupt one that stalls.
    """

    def __init__(self, target: str, arguments: Kwargs, workers: int, timeout: float) -> None:
        self._constructor = (target, arguments)
        self._count = workers
        self._timeout = timeout
        self._workers: list[Worker] = []
        self._group: SimulatorGroup | None = None
        self._issued = 1 + secrets.randbits(48)  # so that no ticket in a checkpoint names an episode of this pool
        weakref.finalize(self, stop_all, self._workers)

    def describe(self) -> Description:
        try:
            return self._start(min(1, self._count))
        finally:
            self.close()

    def serve(
        self, tickets: np.ndarray, resets: np.ndarray, seeds: np.ndarray, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Step each copy's episode, or begin a new one where `resets` is set: the tickets after that, and the rows."""
        try:
            if not (self._workers or self._group):
                self._start(self._count)
            shares = max(1, self._count)
            fresh = np.zeros(len(tickets), np.int64)
            after = tickets.copy()
            places = resets.nonzero()[0]
            if len(places):
                fresh[places] = after[places] = (self._issued + places) * shares + places % shares
                self._issued += len(tickets)
            if self._group:
                request = StepRequest(tickets.tolist(), fresh.tolist(), seeds.tolist(), actions)
                return after, in_process(self._group.serve, request)
            owned = [np.flatnonzero(after % shares == number) for number in range(shares)]
            for worker, own in zip(self._workers, owned, strict=True):
                worker.send(StepRequest(tickets[own].tolist(), fresh[own].tolist(), seeds[own].tolist(), actions[own]))
            rows = np.concatenate(gather(self._workers, self._timeout, HINT))
            return after, rows[np.concatenate(owned).argsort()]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        stop_all(self._workers)
        group = self._group
        self._group = None
        if group:
            group.close()

    def _start(self, count: int) -> Description:
        if not count:
            self._group = in_process(SimulatorGroup, *self._constructor)
            return self._group.description
        for _ in range(count):
            self._workers.append(Worker())
            self._workers[-1].send(self._constructor)
        return gather(self._workers, max(START_SECONDS, self._timeout), HINT)[0]
