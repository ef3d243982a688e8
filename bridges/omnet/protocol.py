"""The files through which the original's environment and its simulator speak."""

from pathlib import Path

import numpy as np

from bridges.processes import SimulatorError
from bridges.routing_backend import Job
from bridges.routing_logs import record
from envs_native.routing.topology import Topology

TRAFFIC = "Traffic.txt"
ROUTING = "Routing.txt"
BALANCING = "Balancing.txt"
MULTIPATH = "Multipath.txt"
DELAY = "Delay.txt"
LOAD = "Load.txt"
SETTINGS = "folder.ini"
BINARY = "networkRL"
ADJACENCY = "NetworkAll.matrix"
PORTS = "NetworkAll.ports"


def delay_record(delay: np.ndarray, lost: float) -> str:
    return "".join(f"{value:g}," for value in (*delay.flat, lost)) + "\n"


def command(model: str, folder: str, seed: int) -> list[str]:
    """To be run where omnet/ is. `model` is router or balancer, and `folder` ends in a slash."""
    place = f"omnet/{model}/"
    return [place + BINARY, "-n", place, place + "omnetpp.ini", folder + SETTINGS, *[f"--seed-set={seed}"] * bool(seed)]


def request_files(topology: Topology, job: Job, split: bool, folder: str) -> dict[str, str]:
    """The text of each file that a simulation reads."""
    quoted = folder.replace("\\", "\\\\").replace('"', '\\"').replace("${", "\\${")
    files = {SETTINGS: f'[General]\n**.folderName = "{quoted}"\n', TRAFFIC: record(job.rates.flat)}
    if job.speed:
        return files | {MULTIPATH: ",".join(job.route[topology.arc[topology.adjacent]].astype(int).astype(str).flat)}
    entries = job.route if split else np.take_along_axis(topology.port, job.route, 1)
    return files | {BALANCING if split else ROUTING: record(np.where(topology.hops > 0, entries, -1).flat)}


def read_loads(path: Path, topology: Topology) -> tuple[float, np.ndarray]:
    """The packets dropped and, by arc, the bits offered, each in a second. The file has them port by port."""
    try:
        lost, *by_port = np.loadtxt(path, delimiter=",")
        offered = np.empty(len(topology.tail))
        offered[topology.arc[topology.adjacent]] = by_port
    except (OSError, ValueError, TypeError):
        raise SimulatorError(f"it wrote no whole {LOAD}") from None
    return lost, offered


def read_delays(path: Path, size: int) -> tuple[np.ndarray, float]:
    """Raises SimulatorError unless the file is whole."""
    if not path.is_file():
        raise SimulatorError(f"it wrote no {DELAY}")
    text = path.read_text("ascii", "replace")
    cells = text.rstrip().removesuffix(",").split(",") if text.strip() else []
    if len(cells) != size**2 + 1 or not text.rstrip(" ").endswith((",", "\n")):
        raise SimulatorError(f"its {DELAY} is not whole: it has {len(cells)} values where {size**2 + 1} are expected")
    try:
        values = np.array(cells, float)
    except ValueError as error:
        raise SimulatorError(f"its {DELAY} cannot be read ({str(error)[:100]})") from None
    delay = values[:-1].reshape(size, size)
    if not ((delay >= 0) | np.eye(size, dtype=bool)).all() or not 0 <= values[-1] < np.inf:
        raise SimulatorError(f"its {DELAY} holds a value that is negative or not a number")
    return delay, float(values[-1])


def topology_files(topology: Topology) -> dict[str, str]:
    def lines(matrix: np.ndarray, separator: str) -> str:
        return "".join(separator.join(map(str, row)) + "\n" for row in matrix.astype(int))

    return {ADJACENCY: lines(topology.adjacent, "\t"), PORTS: lines(topology.port, " ")}


def read_adjacency(model: Path) -> np.ndarray:
    return np.loadtxt(model / ADJACENCY, ndmin=2) != 0
