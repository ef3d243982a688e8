"""A pool of simulators, spread over worker processes or held in this one."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

import numpy as np

from bridges.simulator import Description, Group, Order
from bridges.worker import describe

GRACE_SECONDS = 2.0  # for simulators to close
START_SECONDS = 60.0  # the least wait for a worker's imports
QUOTED_BYTES = 600


class SimulatorError(RuntimeError):
    """A simulator raised an error, died or stalled."""


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()  # never written to; the worker's group is killed when it closes
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        # Its own session keeps Ctrl-C from it while the run saves, and gives its children a group to be killed by.
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-m", "bridges.worker", str(theirs.fileno()), str(lifeline)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=[theirs.fileno(), lifeline],
            start_new_session=True,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        theirs.close()
        os.close(lifeline)

    def send(self, message: Any) -> None:
        with suppress(OSError):  # `receive` says why
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise self.death() from None
        if isinstance(answer, str):
            raise SimulatorError(answer)
        return answer

    def death(self) -> SimulatorError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        status = self.process.returncode or 0
        how = (
            f"was killed by signal {-status} ({signal.strsignal(-status)})"
            if status < 0
            else f"exited with status {status}"
        )
        return SimulatorError(f"a worker {how}{self.last_words()}")

    def last_words(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        text = os.pread(self._output.fileno(), QUOTED_BYTES, max(0, size - QUOTED_BYTES)).decode(errors="replace")
        return f"; its last output was: {text.strip()}" if text.strip() else ""

    def stop(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._output.close()
        os.close(self._lifeline)


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.connection.close()
    deadline = time.monotonic() + GRACE_SECONDS
    while workers:
        workers.pop().stop(deadline)


class Pool:
    """Starts when it is first needed, and again after `close`. An episode stays with the worker that began it.

    `target` is the `module:Class` of a Simulator, which is built from `arguments`. With no `workers` the simulators run
    in this process, where nothing can interrupt one that stalls.
    """

    def __init__(self, target: str, arguments: Mapping[str, Any], workers: int, timeout: float) -> None:
        self._recipe, self._count, self._timeout = (target, arguments), workers, timeout
        self._workers: list[_Worker] = []
        self._group: Group | None = None
        self._issued = 1 + secrets.randbits(48)  # so that no ticket in a checkpoint names an episode of ours
        weakref.finalize(self, _stop, self._workers)

    def describe(self) -> Description:
        try:
            return self._start(min(1, self._count))
        finally:
            self.close()

    def serve(self, tickets: np.ndarray, resets: np.ndarray, seeds: np.ndarray, actions: np.ndarray) -> tuple[Any, Any]:
        """Step each copy's episode, or begin a new one where `resets` is set: the tickets after that, and the rows."""
        try:
            if not (self._workers or self._group):
                self._start(self._count)
            shares, fresh, after = max(1, self._count), np.zeros(len(tickets), np.int64), tickets.copy()
            if len(places := resets.nonzero()[0]):
                fresh[places] = after[places] = (self._issued + places) * shares + places % shares
                self._issued += len(tickets)
            if self._group:
                return after, self._in_process(
                    self._group.serve, Order(tickets.tolist(), fresh.tolist(), seeds.tolist(), actions)
                )
            owned = [np.flatnonzero(after % shares == number) for number in range(shares)]
            for worker, own in zip(self._workers, owned, strict=True):
                worker.send(Order(tickets[own].tolist(), fresh[own].tolist(), seeds[own].tolist(), actions[own]))
            return after, np.concatenate(self._answers(self._timeout))[np.concatenate(owned).argsort()]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        _stop(self._workers)
        group, self._group = self._group, None
        if group:
            group.close()

    def _start(self, count: int) -> Description:
        if not count:
            self._group = self._in_process(Group, *self._recipe)
            assert self._group
            return self._group.description
        for _ in range(count):
            self._workers.append(_Worker())
            self._workers[-1].send(self._recipe)
        return self._answers(max(START_SECONDS, self._timeout))[0]

    def _answers(self, timeout: float) -> list[Any]:
        answers: dict[_Worker, Any] = {}
        deadline = time.monotonic() + timeout
        while waiting := [worker for worker in self._workers if worker not in answers]:
            ready = wait([worker.connection for worker in waiting], 0.2)
            for worker in waiting:
                if worker.connection in ready:
                    answers[worker] = worker.receive()
                elif ready:
                    continue
                elif worker.process.poll() is not None and not worker.connection.poll():
                    raise worker.death()  # and a child of its keeps the connection open
                elif time.monotonic() > deadline:
                    raise SimulatorError(f"a worker gave no answer in {timeout:g} s (env.timeout){worker.last_words()}")
        return [answers[worker] for worker in self._workers]

    @staticmethod
    def _in_process(function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise SimulatorError(describe(error)) from error
