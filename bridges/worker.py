"""A worker process: `python -m bridges.worker DESCRIPTOR PARENT`. It serves orders until its connection closes."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from bridges.simulator import Group


def describe(error: BaseException) -> str:
    """The error, and the line that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def _die_with(parent: int) -> None:
    """A stalled simulator never reads the end of its connection. This also ends the processes that it started."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)


def main(connection: Connection, parent: int) -> None:
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    faulthandler.enable()
    try:
        with closing(Group(*connection.recv())) as group:
            connection.send(group.description)
            while True:
                try:
                    order = connection.recv()
                except (EOFError, ConnectionError):
                    break
                connection.send(group.serve(order))
    except Exception as error:
        with suppress(OSError):
            connection.send(describe(error))
    if os.getppid() != parent:
        _die_with(parent)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), int(sys.argv[2]))
