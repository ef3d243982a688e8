"""A worker process: `python -m bridges.worker CONNECTION LIFELINE`, with two file descriptors."""

import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from bridges.aliases import Message
from bridges.processes import InterfaceError, SimulatorError
from bridges.simulator import SimulatorGroup

Result = TypeVar("Result")


def as_failure(error: BaseException) -> SimulatorError:
    """The error with the line that raised it, in a form that the run can unpickle."""
    if isinstance(error, InterfaceError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return SimulatorError(f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})")


def in_process(function: Callable[..., Result], *arguments: Message) -> Result:
    """Call a simulator here, with its errors in the form in which a worker would send them."""
    try:
        return function(*arguments)
    except InterfaceError:
        raise
    except Exception as error:
        raise as_failure(error) from error


def main(connection: Connection, lifeline: int, server: Callable[..., Any] = SimulatorGroup) -> None:
    """`server` is built from the first message, and has a `description`, `serve(order)` and `close()`."""
    if not os.fork():
        # A process of its own, since a simulator that stalls in C may hold up every thread of the worker.
        connection.close()
        os.read(lifeline, 1)  # returns when the run has ended, however it did
        os.killpg(0, signal.SIGKILL)
    faulthandler.enable()
    group = None
    try:
        group = server(*connection.recv())
        connection.send(group.description)
        while True:
            try:
                order = connection.recv()
            except (EOFError, ConnectionError):
                break
            connection.send(group.serve(order))
    except Exception as error:
        with suppress(OSError):
            connection.send(as_failure(error))
    if group:
        group.close()


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), int(sys.argv[2]))
