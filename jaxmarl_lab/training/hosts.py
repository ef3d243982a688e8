"""Several processes on JAX's distributed runtime: finding each other, passing arrays, and parting."""

import io
import ipaddress
import json
import os
import re
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from envs_native import InputError
from jaxmarl_lab.config.schema import ClusterSettings
from jaxmarl_lab.runtime.errors import HostLost

JOIN_SECONDS = 300
HEARTBEAT_SECONDS = 20  # of silence, after which the runtime ends every process
PIECES = (1 << 10, 1 << 18, 1 << 24)  # bytes in one collective; each size is compiled once


@dataclass
class Host:
    """This process. Like JAX's own runtime it is set once, by `join`."""

    rank: int = 0
    count: int = 1
    cut_off: bool = False  # a collective was left unfinished, so no further one can work


HERE = Host()


class Message(NamedTuple):
    notes: dict[str, Any]  # JSON
    arrays: Sequence[np.ndarray] = ()


def expected(settings: ClusterSettings) -> int:
    """How many hosts the command asks for, or else how many tasks `srun` has started, unless as a shell."""
    in_step = "SLURM_STEP_NODELIST" in os.environ and "SLURM_PTY_PORT" not in os.environ
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("SLURM_NTASKS", "1")
    return settings.hosts or (int(tasks) if in_step else 1)


def join(settings: ClusterSettings) -> None:
    """Wait for the other hosts. It must come before JAX's first array."""
    if settings.host is None and not {"SLURM_STEP_NODELIST", "SLURM_PROCID"} <= os.environ.keys():
        raise InputError(f"hosts={settings.hosts} needs coordinator=ADDRESS:PORT and host=K, unless srun starts it.")
    coordinator = settings.coordinator or _slurm_coordinator()
    if (int(os.environ["SLURM_PROCID"]) if settings.host is None else settings.host) == 0:
        _refuse_if_unusable(coordinator)
    wait = f"Waiting up to {JOIN_SECONDS} s for all {expected(settings)} hosts to join. To train alone, give hosts=1."
    print(wait, file=sys.stderr, flush=True)
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler cannot end the wait
    try:
        jax.distributed.initialize(
            coordinator,
            expected(settings),
            settings.host,
            cluster_detection_method="slurm" if settings.host is None else "deactivate",
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=JOIN_SECONDS,
            coordinator_bind_address=coordinator,  # and not every interface
        )
        HERE.rank = jax.process_index()
        HERE.count = jax.process_count()
    except RuntimeError as error:
        raise HostLost(f"The hosts did not find each other: {_first_line(error)}") from None
    finally:
        signal.signal(signal.SIGINT, before)


def exchange(message: Message, wanted: Sequence[int]) -> list[Message]:
    """Every host calls it with a message of its own, and gets those of the `wanted` hosts."""
    packed = io.BytesIO()
    np.savez(packed, np.frombuffer(json.dumps(message.notes).encode(), np.uint8), *message.arrays)
    data = np.frombuffer(packed.getbuffer(), np.uint8)
    received = [io.BytesIO() for _ in wanted]
    with in_step():
        sizes = process_allgather(np.array([len(data)], np.uint64).view(np.uint32)).view(np.uint64)[:, 0].tolist()
        size = next((size for size in PIECES if max(sizes) <= 4 * size), PIECES[-1])
        for first in range(0, max(sizes), size):
            own = data[first : first + size]
            pieces = process_allgather(np.pad(own, (0, size - len(own))))
            for file, rank in zip(received, wanted, strict=True):
                file.write(pieces[rank, : max(0, sizes[rank] - first)].data)
    return [_unpacked(file) for file in received]


@contextmanager
def in_step() -> Iterator[None]:
    """For a block of collectives: if it fails, the other hosts are gone, or are left waiting within it."""
    try:
        yield
    except BaseException as error:
        HERE.cut_off = True
        if isinstance(error, jax.errors.JaxRuntimeError | ValueError):
            raise HostLost(f"Host {HERE.rank} has lost contact with the others ({_first_line(error)}).") from None
        raise


def leave(status: int) -> None:
    """End a process that is cut off at once. At a normal exit, JAX would wait for hosts that will not come."""
    if HERE.cut_off:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _unpacked(file: io.BytesIO) -> Message:
    file.seek(0)
    with np.load(file, allow_pickle=False) as stored:
        notes, *arrays = stored.values()
    return Message(json.loads(notes.tobytes()), arrays)


def _slurm_coordinator() -> str:
    """The step's first node, as in node[007-015,020], and a port that follows from the job's number."""
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", os.environ["SLURM_STEP_NODELIST"]).partition(",")[0]
    port = os.environ.get("JAX_COORDINATOR_PORT") or 61440 + int(os.environ.get("SLURM_JOB_ID", "0")) % 4096
    return os.environ.get("JAX_COORDINATOR_ADDRESS") or f"{first}:{port}"


def _refuse_if_unusable(coordinator: str) -> None:
    """JAX would crash on a taken port, or on an address that is not this host's."""
    name, _, port = coordinator.rpartition(":")
    try:
        family, *_, address = socket.getaddrinfo(name.strip("[]"), int(port), type=socket.SOCK_STREAM)[0]
        if ipaddress.ip_address(address[0]).is_unspecified:
            raise InputError(f"coordinator={coordinator} stands for every interface. Give the address of host 0.")
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(f"Host 0 cannot listen at coordinator={coordinator}: {error.strerror}.") from None


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]
