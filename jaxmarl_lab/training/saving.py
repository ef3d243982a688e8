"""Writing checkpoints in a thread while training goes on, and spacing them by what they cost."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import jax

from jaxmarl_lab.runtime.errors import HostLost
from jaxmarl_lab.runtime.signals import StopRequest
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.hosts import HERE

LEAST_SECONDS = 60.0
COST_SHARE = 0.03  # of a run's time
GUESSED_BYTES_PER_SECOND = 1e9  # until a checkpoint has been measured
CHEAP_BYTES = 5e8
THREAD_NAME = "jaxmarl_lab checkpoint"


class Saver:
    """One write at a time. Every host makes the same calls."""

    def __init__(self, seconds: float | None, state_bytes: int) -> None:
        """`seconds` is the key `checkpoint_seconds`, and `state_bytes` a host's share of the state."""
        self._seconds = seconds
        self._cost = state_bytes / GUESSED_BYTES_PER_SECOND
        self.is_cheap = state_bytes <= CHEAP_BYTES  # so that one more checkpoint does not matter
        self._idle_since = time.monotonic()
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None

    def restart_clock(self) -> None:
        self._idle_since = time.monotonic()

    def is_due(self) -> bool:
        """Raises what a write has raised."""
        idle = time.monotonic() - self._idle_since if self._poll() else 0.0
        interval = max(LEAST_SECONDS, self._cost / COST_SHARE) if self._seconds is None else self._seconds
        return all(hosts.gather(idle >= interval))

    def save(self, prepare: Callable[[], Sequence[Callable[[], None]]]) -> None:
        """`prepare` copies what training is about to change, and returns the writes."""
        self.wait()
        began = time.monotonic()
        writes = list(prepare())
        hosts.barrier()  # so that either every host writes or none does
        self._cost = time.monotonic() - began
        self._thread = threading.Thread(target=self._write, args=[writes], name=THREAD_NAME, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until the last checkpoint has its name. Raises what its write has raised."""
        while not self._poll():
            time.sleep(0.01)

    @contextmanager
    def finishing(self, stop: StopRequest) -> Iterator[None]:
        """However the block ends, the write under way is finished, unless a second Ctrl-C or a lost host forbids it."""
        try:
            yield
        finally:
            HERE.cut_off |= stop.repeated and HERE.count > 1
            if self._thread and not (stop.repeated or HERE.cut_off):
                stop.deferred = True
                self._thread.join()

    def _write(self, writes: list[Callable[[], None]]) -> None:
        began = time.monotonic()
        try:
            while writes:
                writes.pop(0)()
        except BaseException as error:
            self._failure = error
        gc.collect(1)  # Orbax leaves the arrays in reference cycles
        self._idle_since = time.monotonic()
        if jax.default_backend() == "cpu":  # where the writer takes its cores from training
            self._cost += self._idle_since - began

    def _poll(self) -> bool:
        """Whether every host's writer is idle."""
        busy = bool(self._thread and self._thread.is_alive())
        if self._failure and HERE.count == 1:
            raise self._failure
        states = hosts.gather([busy, self._failure and str(self._failure)])
        for rank, (_, failure) in enumerate(states):
            if failure is not None:
                HERE.cut_off = True  # the other writers wait for that one
                raise HostLost(f"Host {rank} cannot write its part of a checkpoint: {failure}.")
        return not any(busy for busy, _ in states)


def abandoned() -> list[threading.Thread]:
    """The writers that a second Ctrl-C has left behind."""
    return [thread for thread in threading.enumerate() if thread.name == THREAD_NAME]
