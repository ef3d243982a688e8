"""Our model for OMNeT++ 6. One binary serves every network, whose NED is written for each simulation."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bridges.omnet import protocol
from bridges.routing_backend import Job
from envs_native.routing.topology import DURATION, QUEUE, WARM_UP, Topology
from envs_native.settings import InputError

BINARY = "routing_model"
SOURCE = Path(__file__).with_name("model.cc")
GUIDE = "https://github.com/omnetpp/omnetpp/blob/master/INSTALL.md"

SETTINGS = """[General]
network = NetworkAll
cmdenv-express-mode = true
simtime-resolution = ps
**.statistic-recording = false
**.param-recording = false
"""
NED = """simple Node {{
    gates:
        inout port[];
}}

simple Ledger {{
    parameters:
        string folderName;
        int nodes;
        bool split;
        bool multipath;
        bool spreadStarts;
        int queueLimit;
        double warmUp @unit(s);
        double duration @unit(s);
}}

network NetworkAll {{
    submodules:
        ledger: Ledger {{
            nodes = {size}; split = {split}; multipath = {multipath}; spreadStarts = {spread}; queueLimit = {queue};
            warmUp = {start}s; duration = {end}s;
        }}
        node[{size}]: Node;
    connections:
{links}}}
"""
ARC = "        node[{}].port$o++ --> ned.DatarateChannel {{ datarate = {!r}bps; }} --> node[{}].port$i++;\n"


def network_text(topology: Topology, split: bool, job: Job) -> str:
    """Links are in ascending order, so each node's ports are too."""
    rates = (topology.arc_capacity * (job.speed or 1.0)).tolist()
    arcs = np.arange(len(rates)).reshape(2, -1).T.flat
    links = "".join(ARC.format(topology.tail[arc], rates[arc], topology.head[arc]) for arc in arcs)
    flags = {"split": split, "spread": job.spread, "multipath": bool(job.speed)}
    numbers = {"size": topology.size, "queue": QUEUE, "start": WARM_UP, "end": DURATION}
    return NED.format(**numbers, **{name: str(flag).lower() for name, flag in flags.items()}, links=links)


def lay_out(home: Path, model: str, topology: Topology, binary: Path, job: Job) -> None:
    """Make `home` a folder from which the protocol's command runs `binary` on this network."""
    place = home / "omnet" / model
    place.mkdir(parents=True)
    (place / protocol.BINARY).symlink_to(binary)
    texts = {"omnetpp.ini": SETTINGS, "NetworkAll.ned": network_text(topology, model == "balancer", job)}
    for name, text in (texts | protocol.topology_files(topology)).items():
        (place / name).write_text(text)


def reads(binary: Path, parameter: str) -> bool:
    """One compiled from an earlier model.cc would silently ignore it."""
    return parameter.encode() in binary.read_bytes()


def compile_model(folder: Path) -> Path:
    """Against the OMNeT++ whose tools are on the PATH. Returns the binary."""
    if not shutil.which("opp_makemake"):
        raise InputError(f"OMNeT++ 6 is not on the PATH. Install it ({GUIDE}), then `source` its setenv script.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="omnet-") as scratch:
            shutil.copy(SOURCE, scratch)
            for command in (["opp_makemake", "-f", "-u", "Cmdenv", "-o", BINARY], ["make", "MODE=release"]):
                done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
                if done.returncode:
                    raise InputError(f"`{' '.join(command)}` failed:\n{(done.stdout + done.stderr).strip()[-3000:]}")
            return Path(shutil.copy(Path(scratch, BINARY), folder / BINARY))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
