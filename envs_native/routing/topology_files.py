"""A topology by name, or from a user's file."""

import json
import os
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from envs_native.routing.config import CATALOGUE_NAME
from envs_native.routing.formats import graphs, repetita, sndlib
from envs_native.routing.formats.link_tables import read_links
from envs_native.routing.formats.listing import Listing, LoadedNetwork, ReadOptions, build_network
from envs_native.routing.matrix_files import LINK_SHEETS
from envs_native.routing.topology import CAPACITY, Topology, nsfnet
from envs_native.settings import InputError, read_text
from envs_native.tables.rows import error_context, is_workbook, read_sheet, split_text

MAX_BYTES = 10_000_000
COMMENT_AT_END = re.compile(r"(?<=[^\s,;|])[ \t]+#[ \t].*")
# SNDlib lists some pairs of these several times, and topohub kept only the last demand of each.
DEMANDS_LOST = ("sndlib/ta1", "sndlib/ta2", "sndlib/zib54")


def load_topology(source: str | os.PathLike[str], capacity: float | None = None) -> Topology:
    """`nsfnet`; a name in topohub, such as `sndlib/geant`; or a file: an edge list, an adjacency matrix, GraphML, GML,
    node-link JSON, or one of SNDlib or REPETITA. Capacities in a stated unit are converted to bit/s.

    `capacity` is for links that state none. Without it they carry 9000 bit/s, provided that no link states one.
    """
    return load_network(source, ReadOptions(capacity)).topology


def load_network(source: str | os.PathLike[str], reading: ReadOptions) -> LoadedNetwork:
    name = os.fspath(source)
    path = Path(source)
    if name.lower() == "nsfnet":
        built = nsfnet()
        topology = Topology.of(built.names, built.links, reading.capacity or CAPACITY)
        return LoadedNetwork(topology, topology.names)
    if not CATALOGUE_NAME.fullmatch(name) or path.is_file():
        with error_context(path):
            return build_network(_from_file(path, reading), reading)
    with error_context(name):
        key, content = _from_catalogue(name)
        listing = graphs.read_graph(graphs.from_node_link(content), reading)
        if key not in DEMANDS_LOST or reading.literal:
            return build_network(listing, reading)
        listing.demands = []
        return build_network(listing, reading)._replace(demands_lost=True)


@cache
def catalogue() -> dict[str, Path]:
    """topohub's files, by names such as sndlib/geant."""
    root = Path(str(files("topohub") / "data"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in sorted(root.rglob("*.json"))}


def _from_catalogue(name: str) -> tuple[str, graphs.Attributes]:
    found = [key for key in catalogue() if name.lower() in (key.lower(), key.lower().partition("/")[2])]
    if not found:
        raise InputError("there is no such file, and no such name in topohub, whose names are like sndlib/geant.")
    if len(found) > 1:
        raise InputError(f"write {' or '.join(found)}.")
    return found[0], json.loads(catalogue()[found[0]].read_text("utf-8"))


def _from_file(path: Path, reading: ReadOptions) -> Listing:
    if is_workbook(path):
        return read_links(read_sheet(path, MAX_BYTES, LINK_SHEETS), reading)
    text = read_text(path, MAX_BYTES)
    suffix = path.suffix.lower()
    start = text[:10_000].lstrip()
    if instance := sndlib.parse(text):
        return sndlib.read_instance(instance, reading)
    if section := repetita.first_section(text):
        if section != "NODES":
            raise InputError("this holds REPETITA's demands. Give it as env.traffic, and its .graph as env.topology.")
        return repetita.read_graph(text, reading)
    if suffix == ".json" or start.startswith("{"):
        return _from_json(text, reading)
    if suffix in (".graphml", ".xml") or start.startswith("<"):
        return graphs.read_graph(graphs.parse_graph(text, "GraphML"), reading)
    if suffix == ".gml" or re.search(r"^[ \t]*graph\s*\[", start, re.MULTILINE):
        return graphs.read_graph(graphs.parse_graph(text, "GML"), reading)
    if re.search(r"^\S+ \S+ \{.*\}\s*$", start, re.MULTILINE):
        return graphs.read_graph(graphs.parse_graph(text, "an edge list of networkx"), reading)
    return read_links(split_text(COMMENT_AT_END.sub("", text)), reading)


def _from_json(text: str, reading: ReadOptions) -> Listing:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it cannot be read as JSON: {str(error)[:200]}.") from None
    if instance := sndlib.from_json(content):
        return sndlib.read_instance(instance, reading)
    return graphs.read_graph(graphs.from_node_link(content), reading)
