"""How the hosts of a train command find each other on JAX's distributed runtime, and what they check first."""

import ipaddress
import os
import re
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import jax

from envs_native import InputError
from envs_native.settings import user_path
from jaxmarl_lab.config import compose
from jaxmarl_lab.config.schema import ClusterSettings
from jaxmarl_lab.runtime.errors import HostLost, Interrupted
from jaxmarl_lab.runtime.signals import stop_requests
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.data_parallel import request_devices
from jaxmarl_lab.training.hosts import HERE

JOIN_SECONDS = 300
HEARTBEAT_SECONDS = 20  # of silence, after which the runtime ends every process
APPEAR_SECONDS = 5  # for a new file to show on another host


def expected(settings: ClusterSettings) -> int:
    """How many hosts the command asks for, or else how many tasks `srun` has started, unless as a shell."""
    in_step = "SLURM_STEP_NODELIST" in os.environ and "SLURM_PTY_PORT" not in os.environ
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("SLURM_NTASKS", "1")
    return settings.hosts or (int(tasks) if in_step else 1)


def run(
    settings: ClusterSettings, given: dict[str, Any], multirun: bool, command: Callable[[dict[str, Any]], None]
) -> None:
    """Join the other hosts, which must have been `given` the same, and run `command` with them."""
    # JAX wants as many devices on every host, so here their number cannot follow the cores.
    request_devices(min(max(2, _devices_wanted(given) // expected(settings)), 256))
    join(settings)
    with stop_requests() as stop:
        try:
            with hosts.together():
                _refuse_if_different(given | {"-m": multirun})
                place = Path(hosts.from_first(lambda: str(_place(given))))
                _refuse_unless_shared(place)
                command(given | ({"resume": place} if "resume" in given else {}))
        except KeyboardInterrupt as interrupt:
            raise Interrupted(str(interrupt), getattr(interrupt, "signal", stop.signal or signal.SIGINT)) from None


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
        raise HostLost(f"The hosts did not find each other: {hosts.first_line(error)}") from None
    finally:
        signal.signal(signal.SIGINT, before)


def _devices_wanted(given: Mapping[str, Any]) -> int:
    """The most `devices` of any run of the command, which a CPU must be told before the hosts join."""
    counts = [given.get("devices", "")]
    with suppress(InputError):  # the command will say what is wrong
        if "resume" in given and "devices" not in given:
            folder = RunFolder(user_path(given["resume"]))
            runs = [path.parent for path in folder.path.glob(f"*/{folder.config.name}")] * folder.sweep.is_file()
            counts = [RunFolder(run).read_config().get("devices") for run in runs or [folder.path]]
        elif "config" in given and "devices" not in given:
            counts = [compose.devices_of({"config": given["config"]})]
    return max(map(int, re.findall(r"\d{1,9}", str(counts))), default=1)


def _refuse_if_different(given: Mapping[str, Any]) -> None:
    own = {key: str(value) for key, value in given.items()} | {"the version of jax": jax.__version__}
    for rank, other in enumerate(hosts.gather(own)):
        for key, _ in sorted(own.items() ^ other.items()):
            difference = f"Hosts {HERE.rank} and {rank} differ in {key}, and all must run the same command."
            raise InputError(f"{difference} For separate runs within one srun, give hosts=1.")


def _place(given: dict[str, Any]) -> Path:
    """Where the run or the sweep is, or will be made."""
    with suppress(InputError):  # the command will say what is wrong
        if path := user_path(given["resume"]) if "resume" in given else compose.out_of(given):
            return path.absolute()
    return Path("runs").absolute()


def _refuse_unless_shared(place: Path) -> None:
    """Host 0 puts a file in the nearest folder that exists, and the others look for it."""
    with ExitStack() as stack:

        def leave_mark() -> str:
            folder = next(path for path in (place, *place.parents) if os.path.isdir(path))  # noqa: PTH112
            try:
                return stack.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix=".jaxmarl_lab-")).name
            except OSError as error:
                raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None

        mark = Path(hosts.from_first(leave_mark))
        deadline = time.monotonic() + APPEAR_SECONDS
        while not (seen := mark in mark.parent.glob(".jaxmarl_lab-*")) and time.monotonic() < deadline:
            time.sleep(0.1)
        if not all(answers := hosts.gather(seen)):
            raise InputError(
                f"Host {answers.index(False)} does not see what host 0 writes to {place}. Each host saves its own "
                "seeds, so the run folder must be on a file system that all share, at the same path."
            )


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
