"""OMNeT++ as a routing backend: a process and a fresh folder for every simulation."""

import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from bridges.omnet import own_model, protocol
from bridges.processes import QUOTED_BYTES, SimulatorError
from bridges.routing_backend import HostBackend, Job, Observed
from envs_native.routing.base import NetworkEnv
from envs_native.routing.topology import CAPACITY, nsfnet
from envs_native.settings import InputError


class OmnetBackend(HostBackend):
    name = "omnet"

    def __init__(self, env: NetworkEnv) -> None:
        self._split = env.kind == "balancer"
        self._home = env.config.omnet or Path.cwd()
        self._model = "balancer" if self._split else "router"
        self._is_ours = (self._home / own_model.BINARY).is_file()
        binary = self._home / (own_model.BINARY if self._is_ours else protocol.command(self._model, "", 0)[0])
        if not binary.is_file():
            raise InputError(
                f"There is no simulator in {self._home}. Compile ours with `python -m bridges.omnet DIR` and give "
                f"env.omnet=DIR, or give the folder that holds your own omnet/{self._model}/{protocol.BINARY}."
            )
        if not os.access(binary, os.X_OK):
            raise InputError(f"{binary} may not be run. Make it executable.")
        super().__init__(env)
        newest = "spreadStarts" if isinstance(env, NetworkEnv) else "multipath"
        if not self._is_ours:
            if not isinstance(env, NetworkEnv):
                raise InputError(
                    f"{binary} knows no ECMP. Set env.problem=original, or compile ours: python -m bridges.omnet DIR"
                )
            self._check_network(binary.parent)
            env.config = env.config.model_copy(update={"timing": "original"})  # the only one that it knows
        elif env.config.timing == "spread" and not own_model.reads(binary, newest):
            raise InputError(f"{binary} is of an earlier model. Compile it again: python -m bridges.omnet {self._home}")
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closing = False

    def simulate(self, job: Job) -> Observed:
        topology = self._env.topology
        with tempfile.TemporaryDirectory(prefix="omnet-") as name:
            folder = Path(name).absolute()
            home = self._home
            if self._is_ours:
                home = folder
                own_model.lay_out(home, self._model, topology, self._home / own_model.BINARY, job)
            files = protocol.request_files(topology, job, self._split, f"{folder}/")
            for file, text in files.items():
                (folder / file).write_text(text, "utf-8", newline="")
            output = folder / "output.txt"
            try:
                self._run(protocol.command(self._model, f"{folder}/", job.seed), home, output)
                delay, lost = protocol.read_delays(folder / protocol.DELAY, topology.size)
                return Observed(
                    delay, *(protocol.read_loads(folder / protocol.LOAD, topology) if job.speed else [lost])
                )
            except SimulatorError as error:
                raise SimulatorError(f"{protocol.BINARY}: {error}{_quoted(output)}") from None

    def close(self) -> None:
        with self._lock:
            self._closing = True
            for process in self._running:
                _kill(process)
        super().close()
        self._closing = False

    def _run(self, command: list[str], home: Path, output: Path) -> None:
        limit = self._env.config.timeout
        with self._lock, output.open("wb") as file:
            if self._closing:
                raise SimulatorError("it was stopped")
            try:  # its own session keeps Ctrl-C from it while the run saves, and lets its children be killed with it
                process = subprocess.Popen(
                    command, cwd=home, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
                )
            except OSError as error:
                raise SimulatorError(f"it cannot be started: {error.strerror}") from None
            self._running.add(process)
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            raise SimulatorError(f"it did not end within {limit:g} s (env.timeout)") from None
        finally:
            with self._lock:
                _kill(process)
                self._running.discard(process)
            process.wait()
        if status < 0:
            raise SimulatorError(f"it was killed by signal {-status}")
        if status:
            raise SimulatorError(f"it ended with status {status}")
        if b"<!> Error" in output.read_bytes():
            raise SimulatorError("it reported an error")

    def _check_network(self, model: Path) -> None:
        """The user's own binary has its network built in, and would take our tables for its own."""
        topology = self._env.topology
        file = model / protocol.ADJACENCY
        try:
            usual = topology.adjacent if self._split else nsfnet().adjacent
            theirs = protocol.read_adjacency(model) if file.exists() else usual
        except (OSError, ValueError):
            raise InputError(f"{file} should hold a square matrix of 0 and 1.") from None
        if not np.array_equal(theirs, topology.adjacent) or (topology.capacity != CAPACITY).any():
            raise InputError(
                f"The simulator in {model} is for another network: that of its {protocol.ADJACENCY}, or else NSFNET, "
                "at 9000 bit/s. The one that `python -m bridges.omnet DIR` compiles takes any."
            )


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _quoted(output: Path) -> str:
    """Its error line if it has one, else the end of what it printed."""
    text = output.read_text("utf-8", "replace").strip() if output.exists() else ""
    said = text[-QUOTED_BYTES:]
    if "<!> Error" in text:
        said = text[text.find("<!> Error") :].partition("\n\n")[0][:QUOTED_BYTES]
    return f". It said: {said}" if said else ", and printed nothing."


def join(env: NetworkEnv) -> NetworkEnv:
    env.use_backend(OmnetBackend(env))
    return env
