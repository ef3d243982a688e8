"""Worker processes that are waited for with a time limit, and never outlive their run."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Pipe, wait

from bridges.aliases import Message

GRACE_SECONDS = 2.0  # for simulators to close
START_SECONDS = 60.0  # the least wait for a worker's imports
QUOTED_BYTES = 600
MAX_OUTPUT_BYTES = 1_000_000


class SimulatorError(RuntimeError):
    """A simulator raised an error, died or stalled."""


class InterfaceError(SimulatorError):
    """A simulator broke a rule of its interface. The message is complete without a traceback."""


class Worker:
    def __init__(self, module: str = "bridges.worker") -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()  # never written to; the worker's group is killed when it closes
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        # Its own session keeps Ctrl-C from it while the run saves, and gives its children a group to be killed by.
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-m", module, str(theirs.fileno()), str(lifeline)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            pass_fds=[theirs.fileno(), lifeline],
            start_new_session=True,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        theirs.close()
        os.close(lifeline)

    def send(self, message: Message) -> None:
        with suppress(OSError):  # `receive` says why
            self.connection.send(message)

    def receive(self) -> Message:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise self.exit_error() from None
        if isinstance(answer, SimulatorError):
            raise answer
        return answer

    def exit_error(self) -> SimulatorError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        status = self.process.returncode or 0
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return SimulatorError(f"a worker {how}{self.output_tail()}")

    def output_tail(self) -> str:
        text = self._tail().decode(errors="replace").strip()
        return f"; its last output was: {text}" if text else ""

    def trim_output(self) -> None:
        """Keep only the end of what it has printed, once that is long."""
        file = self._output.fileno()
        if os.fstat(file).st_size > MAX_OUTPUT_BYTES:
            tail = self._tail()
            os.lseek(file, 0, os.SEEK_SET)  # the worker shares this position
            os.ftruncate(file, 0)
            os.write(file, tail)

    def stop(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._output.close()
        os.close(self._lifeline)

    def _tail(self) -> bytes:
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), QUOTED_BYTES, max(0, size - QUOTED_BYTES))


def stop_all(workers: list[Worker]) -> None:
    for worker in workers:
        worker.connection.close()
    deadline = time.monotonic() + GRACE_SECONDS
    while workers:
        workers.pop().stop(deadline)


def gather(workers: list[Worker], timeout: float, hint: str = "") -> list[Message]:
    """Each worker's next message. `hint` tells the user of one that is late how to allow more time."""
    answers: dict[Worker, Message] = {}
    deadline = time.monotonic() + timeout
    while waiting := [worker for worker in workers if worker not in answers]:
        ready = wait([worker.connection for worker in waiting], 0.2)
        for worker in waiting:
            worker.trim_output()
            if worker.connection in ready:
                answers[worker] = worker.receive()
            elif ready:
                continue
            elif worker.process.poll() is not None and not worker.connection.poll():
                raise worker.exit_error()  # and a child of its keeps the connection open
            elif time.monotonic() > deadline:
                raise SimulatorError(f"a worker gave no answer in {timeout:g} s{hint}{worker.output_tail()}")
    return [answers[worker] for worker in workers]
