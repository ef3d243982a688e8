"""Ctrl-C, SIGTERM and a closed terminal, put off until the run can save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StopRequest:
    """The first signal is noted while `deferred`; any other raises KeyboardInterrupt at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.deferred = False
        self.repeated = False  # a second Ctrl-C, after which nothing is waited for

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.repeated = self.signal == signal.SIGINT == number
        self.signal = number
        if self.repeated or not self.deferred:
            raise KeyboardInterrupt


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    on_main_thread = threading.current_thread() is threading.main_thread()  # no other may set a handler
    numbers = [signal.SIGINT, signal.SIGTERM]
    on_hangup = signal.getsignal(signal.SIGHUP) if hasattr(signal, "SIGHUP") else None
    if on_hangup == signal.SIG_DFL or isinstance(on_hangup, StopRequest):  # not under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, request) for number in numbers if on_main_thread}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
