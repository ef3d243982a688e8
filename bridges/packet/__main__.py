"""The packet simulator as a program that stands in for the original's networkRL binary, with its arguments and files.

python -m bridges.packet -n omnet/router/ omnet/router/omnetpp.ini FOLDER/folder.ini [--seed-set=K]
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np

from bridges.omnet import protocol
from bridges.packet.backend import run_job
from bridges.routing_backend import Job
from envs_native.routing.topology import LEAST_RATE, Topology


def simulate(model: Path, settings: Path, seed: int) -> None:
    text = settings.read_text("utf-8")
    if stated := re.search(r"^seed-0-mt\s*=\s*(\d+)", text, re.MULTILINE):
        seed = int(stated[1])
    if not (named := re.search(r'folderName\s*=\s*"(.*)"', text)):
        raise ValueError(f"{settings} sets no folderName")
    folder = Path(named[1])
    adjacent = protocol.read_adjacency(model)
    topology = Topology.of([str(node) for node in range(len(adjacent))], np.argwhere(np.triu(adjacent)))
    split = model.name == "balancer"

    def read(name: str) -> np.ndarray:
        return np.array((folder / name).read_text().split(","), float).reshape(adjacent.shape)

    rates = read(protocol.TRAFFIC)
    route = read(protocol.BALANCING if split else protocol.ROUTING)
    if not (rates[topology.pairs] >= LEAST_RATE).all():
        raise ValueError(f"{protocol.TRAFFIC} holds a rate that is not above zero")
    if not split:
        matches = topology.adjacent[:, None] & (topology.port[:, None] == route[..., None])
        if not matches.any(-1)[topology.pairs].all():
            raise ValueError(f"{protocol.ROUTING} names a port that its node does not have")
        route = matches.argmax(-1)
    delay, lost, _ = run_job(topology, Job(rates, route, seed), split)
    (folder / protocol.DELAY).write_text(protocol.delay_record(delay, lost))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-n", dest="model", type=Path, required=True, help="the folder that holds NetworkAll.matrix")
    parser.add_argument("settings", type=Path, nargs="+", help="the last of them names the folder")
    parser.add_argument("--seed-set", type=int, default=0)
    given = parser.parse_args()
    try:
        simulate(given.model, given.settings[-1], given.seed_set)
    except (OSError, ValueError) as error:
        print(f"<!> Error: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
