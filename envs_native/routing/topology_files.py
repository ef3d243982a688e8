"""A topology by name, or from a user's file."""

import json
import os
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from envs_native.routing.config import CATALOGUE_NAME
from envs_native.routing.topology import CAPACITY, MAX_LINKS, Topology, nsfnet
from envs_native.routing.topology_tables import capacity_name, graph_from_table, letters
from envs_native.settings import InputError, read_text, require

MAX_BYTES = 10_000_000


def load_topology(source: str | os.PathLike[str], capacity: float | None = None) -> Topology:
    """`nsfnet`; a GraphML, GML, edge-list or adjacency-matrix file; or a name in topohub, such as `sndlib/geant`.

    `capacity` is for links that state none. Without it they carry 9000 bit/s, provided that no link states one.
    """
    name, path = os.fspath(source), Path(source)
    if name.lower() == "nsfnet":
        built = nsfnet()
        return Topology.of(built.names, built.links, capacity or CAPACITY)
    text = None if CATALOGUE_NAME.fullmatch(name) and not path.is_file() else read_text(path, MAX_BYTES)
    try:
        return _topology(_from_catalogue(name) if text is None else _from_text(text, path.suffix.lower()), capacity)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _from_catalogue(name: str) -> Any:
    require("topohub", "routing", "there is no such file, and a topology by name")
    root = Path(str(files("topohub") / "data"))
    keys = [path.relative_to(root).with_suffix("").as_posix() for path in sorted(root.rglob("*.json"))]
    found = [key for key in keys if name.lower() in (key.lower(), key.lower().partition("/")[2])]
    if len(found) != 1:
        raise InputError(
            f"write {' or '.join(found)}."
            if found
            else "there is no such file, and no such name in topohub, whose names are like sndlib/geant."
        )
    return nx.node_link_graph(json.loads((root / f"{found[0]}.json").read_text("utf-8")), edges="edges")


def _from_text(text: str, suffix: str) -> Any:
    start = text[:10_000].lstrip()
    parse: Callable[[str], Any] = _parse_gml
    if suffix in (".graphml", ".xml") or start.startswith("<"):
        kind, parse = "GraphML", lambda text: nx.parse_graphml(text.lstrip(), force_multigraph=True)
    elif suffix == ".gml" or re.search(r"^[ \t]*graph\s*\[", start, re.MULTILINE):
        kind = "GML"
    elif re.search(r"^\S+ \S+ \{.*\}\s*$", start, re.MULTILINE):
        kind, parse = "an edge list of networkx", lambda text: nx.parse_edgelist(text.splitlines())
    else:
        return graph_from_table(text)
    try:
        return parse(text)
    except Exception as error:  # networkx lets many kinds through
        raise InputError(f"it cannot be read as {kind}: {str(error)[:200]}.") from None


def _parse_gml(text: str) -> Any:
    if not re.search(r"\bmultigraph\s+\d", text):  # the Topology Zoo has parallel links and does not say so
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    text = re.sub(r"(?<=\s)(\d+)([eE][+-]?\d+)(?=[\s\]])", r"\1.0\2", text)  # networkx would read 1e+09 as 1
    return nx.parse_gml(text, label="id")


def _topology(graph: Any, default: float | None) -> Topology:
    if graph.number_of_edges() > 8 * MAX_LINKS:
        raise InputError(f"it has {graph.number_of_edges()} links, and may have {MAX_LINKS}.")
    labels = {node: str(data.get("label", data.get("name", node))) for node, data in graph.nodes(data=True)}
    if len(set(labels.values())) < len(labels) or not all(labels.values()):
        labels = {node: str(node) for node in graph}
    numbered = all(re.fullmatch(r"\d{1,9}", label) for label in labels.values())
    order = sorted(graph, key=lambda node: int(labels[node])) if numbered else list(graph)
    place, names = {node: at for at, node in enumerate(order)}, [labels[node] for node in order]
    capacity = _capacities(graph, labels, default)
    links = [(place[u], place[v]) for u, v in capacity]
    places = [_position(graph.nodes[node]) for node in order]
    position = np.array(places) if None not in places and len(set(places)) == len(places) else None
    return Topology.of(names, links, list(capacity.values()), position, _demands(graph, place))


def _capacities(graph: Any, labels: dict[Any, str], default: float | None) -> dict[tuple[Any, Any], float]:
    """Parallel links add up. In a directed graph, a link that is there both ways has to agree with itself."""
    edges = [(u, v, _stated(data, graph)) for u, v, data in graph.edges(data=True) if u != v]
    mixed, arcs = any(value is not None for *_, value in edges), dict[tuple[Any, Any], float]()
    for u, v, value in edges:
        link = f"the link from {labels[u]!r} to {labels[v]!r}"
        if value is None and mixed and default is None:
            raise InputError(f"{link} has no capacity, and others have. Give it one, or set env.capacity.")
        try:
            amount = (default or CAPACITY) if value is None else float(value)
        except (TypeError, ValueError):
            raise InputError(f"{link} has capacity {str(value)[:40]!r}, which should be a plain number.") from None
        if not amount > 0:
            raise InputError(f"{link} has capacity {amount:g}, which should be above 0.")
        arcs[u, v] = arcs.get((u, v), 0.0) + amount
    links: dict[tuple[Any, Any], float] = {}
    for (u, v), amount in arcs.items():
        if (v, u) not in links:
            links[u, v] = amount
        elif links[v, u] != amount:
            raise InputError(
                f"the link from {labels[u]!r} to {labels[v]!r} has capacity {amount:g} one way and {links[v, u]:g} "
                "the other. Links are full duplex, with one capacity."
            )
    return links


def _stated(data: dict[str, Any], graph: Any) -> Any:
    given = {str(key): value for key, value in (graph.graph.get("edge_default", {}) | data).items()}
    if (name := capacity_name(given)) is None and "LinkSpeed" in given:
        raise InputError("a link has a LinkSpeed and no LinkSpeedRaw, which is the one in bit/s that is read.")
    return given[name] if name else None


def _position(data: dict[str, Any]) -> tuple[float, float] | None:
    given: Any = {letters(key): value for key, value in data.items()}
    try:
        x, y = given.get("pos") or (given.get("longitude", given.get("x")), given.get("latitude", given.get("y")))
        return (float(x), float(y)) if np.isfinite([float(x), float(y)]).all() else None
    except (TypeError, ValueError):
        return None


def _demands(graph: Any, place: dict[Any, int]) -> np.ndarray | None:
    stated, by_text = graph.graph.get("demands"), {str(node): at for node, at in place.items()}
    if not isinstance(stated, dict) or not all(isinstance(row, dict) for row in stated.values()):
        return None
    matrix = np.zeros((len(place), len(place)))
    for source, row in stated.items():
        for goal, rate in row.items():
            matrix[by_text[source], by_text[goal]] = rate
    if not (matrix * matrix.T).any():  # an undirected instance, which lists each pair once
        matrix += matrix.T
    return matrix if matrix.any() else None
