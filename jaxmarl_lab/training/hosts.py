"""Several hosts that run the same code, each on its share of the seeds. On one host nothing here has an effect.

They meet only in `gather`, which carries either a value or a failure. So a host that fails anywhere meets the others
at their next one, and all end alike.
"""

import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from jax.experimental.multihost_utils import process_allgather

from envs_native import InputError
from jaxmarl_lab.runtime.errors import HostLost, Interrupted, RunError
from jaxmarl_lab.runtime.machine import TooLarge
from jaxmarl_lab.runtime.signals import stop_requests

FAILURES = (TooLarge, InputError, KeyboardInterrupt, HostLost, RunError)  # any other is a HostLost to the other hosts

T = TypeVar("T")


@dataclass
class Host:
    """This process. Like JAX's own runtime it is set once, when the hosts join."""

    rank: int = 0
    count: int = 1
    told: bool = False  # every host knows of the failure that is being raised
    cut_off: bool = False  # a collective was left unfinished, so no further one can work


HERE = Host()


def gather(value: T) -> list[T]:
    """The `value` of each host: dicts and lists of plain values and numpy arrays."""
    return [message["value"] for message in _all_gather({"value": value})] if HERE.count > 1 else [value]


def barrier() -> None:
    gather(None)


def from_first(compute: Callable[[], T]) -> T:
    """What `compute` gives on host 0, which alone calls it."""
    values: list[Any] = gather(None if HERE.rank else compute())
    return values[0]


def joined(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From each host's rows, those of all seeds. A host that has no rows may give no columns."""
    shares = [share for share in gather(dict(columns)) if share]
    return {name: np.concatenate([share[name] for share in shares]) for name in next(iter(shares), ())}


@contextmanager
def together() -> Iterator[None]:
    """A block that fails on every host if it fails on one."""
    barrier()
    try:
        try:
            yield
        except BaseException as error:
            if HERE.count > 1 and not (HERE.told or HERE.cut_off):
                kind = next((kind for kind in FAILURES if isinstance(error, kind)), None)
                text = (str(error) or "Stopped.") if kind else f"{type(error).__name__}: {error}"
                _all_gather({"failure": FAILURES.index(kind or HostLost), "text": text.encode(errors="replace")})
            raise
        barrier()
    finally:
        HERE.told = False


@contextmanager
def in_step() -> Iterator[None]:
    """For a block of collectives: if it fails, the other hosts are gone, or are left waiting within it."""
    try:
        yield
    except BaseException as error:
        HERE.cut_off = True
        if isinstance(error, jax.errors.JaxRuntimeError | ValueError):
            raise HostLost(f"Host {HERE.rank} has lost contact with the others ({first_line(error)}).") from None
        raise


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]


def _all_gather(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Raises another host's failure, unless `message` is one itself."""
    data = np.frombuffer(msgpack_serialize(message, in_place=True), np.uint8)
    with stop_requests() as held, in_step():
        held.deferred = True  # a signal must not part the two collectives
        sizes = process_allgather(np.uint32(len(data))).tolist()
        width = max(1024, 1 << max(sizes).bit_length())  # each width is compiled once
        rows = process_allgather(np.pad(data, (0, width - len(data))))
    messages = [msgpack_restore(row[:size].tobytes()) for row, size in zip(rows, sizes, strict=True)]
    if "failure" in message:
        return messages
    for rank, other in enumerate(messages):
        if "failure" in other:
            HERE.told = True
            kind, text = FAILURES[other["failure"]], f"On host {rank}: {other['text'].decode()}"
            raise Interrupted(text, signal.SIGTERM) if kind is KeyboardInterrupt else kind(text)
    if held.signal:
        signal.raise_signal(held.signal)
    return messages
