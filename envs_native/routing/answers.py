"""Link weights and next-hop tables as CSV files, which `env.table` reads again."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from envs_native.routing.base import METRICS, NetworkEnv
from envs_native.routing.paths import link_weights, tied_pairs
from envs_native.routing.state import NetworkState
from envs_native.tables.rows import as_text, write_csv


def write_answers(env: NetworkEnv, episodes: Iterable[NetworkState], folder: Path) -> None:
    """weights.csv, results.csv, and a table in next_hops/ for each matrix."""
    topology = env.topology
    listed = env.traffic.names
    nodes = [as_text(name) for name in topology.names]
    weights = list[list[object]]()
    results = list[list[object]]()
    (folder / "next_hops").mkdir()
    for states in episodes:
        result = states.verdict
        for step in np.flatnonzero(result.counts):
            number = len(results) + 1
            name = as_text(listed[min(int(result.number[step]), len(listed) - 1)]) if listed else "random"
            figures = (f"{result.figures[figure][step]:.6g}" for figure in METRICS)
            results.append([number, name, env.spec.simulator, *figures])
            if env.kind == "weights":
                found = np.asarray(link_weights(topology, states.setting[step]), int)
                results[-1].append(tied_pairs(topology, found))
                weights += [
                    [number, name, nodes[u], nodes[v], w] for (u, v), w in zip(topology.links, found, strict=True)
                ]
            hops = ([nodes[hop] if hop >= 0 else "" for hop in row] for row in result.route[step])
            rows = ([node, *row] for node, row in zip(nodes, hops, strict=True))
            write_csv(folder / "next_hops" / f"{number:04}.csv", ["at / to", *nodes], rows)
    if weights:
        write_csv(folder / "weights.csv", ["matrix", "name", "from", "to", "weight"], weights)
    write_csv(
        folder / "results.csv", ["matrix", "name", "simulator", *METRICS, *["tied_pairs"] * bool(weights)], results
    )
