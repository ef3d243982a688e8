"""A network from a file of nodes and edges with attributes: GraphML, GML, node-link JSON or networkx's edge list."""

import logging
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from envs_native.routing.formats import fields, link_costs, unread
from envs_native.routing.formats.listing import ListedLink, ListedNode, Listing, ReadOptions
from envs_native.routing.formats.rates import CARRIER, RATES, Rate, is_rate, read_rate, spelled_unit
from envs_native.settings import InputError
from envs_native.tables.columns import UNIT_WORD, is_ignored, key, unit_column
from envs_native.tables.numbers import Numbers
from envs_native.tables.units import unit_in_name

LABELS = ("linklabel", "label", "linktype", "type", "linknote")
RATE_IN_LABEL = re.compile(
    rf"(?<![\w.,])((\d+ ?x ?)?\d+([.,]\d+)? ?[kmgt](b(it)?(ps|/s|s)?|e|be|ige?)?|{CARRIER.pattern})(?![a-z\d])",
    re.IGNORECASE,
)
RANGE = re.compile(r"[<>≤≥+]|\d ?[-/] ?\d|\b(less|more|under|over|up|to|or|and|multiple|n ?x)\b", re.IGNORECASE)
NESTS = ("properties", "props", "attributes", "attrs", "data", "metadata")
NOT_MEASURES = ("id", "key", "dist")
Attributes = dict[str, Any]  # as a file has them, not yet checked

logger = logging.getLogger("jaxmarl_lab")


class AttributeGraph(NamedTuple):
    nodes: dict[Hashable, Attributes]
    edges: list[tuple[Hashable, Hashable, Attributes]]
    directed: bool
    attributes: Attributes
    simple: bool = False  # it has no parallel links, so one that is there both ways is one


def parse_graph(text: str, kind: str) -> AttributeGraph:
    """`kind` is GraphML, GML, or else networkx's edge list."""
    try:
        if kind == "GraphML":
            graph = nx.parse_graphml(text.lstrip(), force_multigraph=True)
        elif kind == "GML":
            graph = nx.parse_gml(_strict_gml(text), label="id")
        else:
            graph = nx.parse_edgelist(text.splitlines(), create_using=nx.MultiDiGraph)
    except Exception as error:  # networkx lets many kinds through
        raise InputError(f"it cannot be read as {kind}: {str(error)[:200]}.") from None
    defaults = graph.graph.get("edge_default", {})
    edges = [(source, target, defaults | data) for source, target, data in graph.edges(data=True)]
    return AttributeGraph(dict(graph.nodes(data=True)), edges, graph.is_directed(), graph.graph)


def from_node_link(content: Attributes) -> AttributeGraph:
    """As networkx and D3 write it. Nodes with no id go by their name or their place in the list."""
    try:
        edges = [dict(edge) for edge in content["links" if "links" in content else "edges"]]
        ends = [(edge.pop("source"), edge.pop("target")) for edge in edges]
        by_name = any(isinstance(source, str) for source, _ in ends)
        ids = [node.get("id", node.get("name") if by_name else at) for at, node in enumerate(content["nodes"])]
        nodes: dict[Hashable, Attributes] = dict(zip(map(str, ids), content["nodes"], strict=True))
        attributes = dict(content.get("graph") or {})
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("node-link JSON has a list of nodes, and a list of links with source and target.") from None
    if len(nodes) < len(ids):
        raise InputError("two of its nodes have the same id.")
    attributes |= {name: value for name, value in content.items() if name == "demands" or UNIT_WORD.search(key(name))}
    links = [(str(source), str(target), edge) for (source, target), edge in zip(ends, edges, strict=True)]
    return AttributeGraph(nodes, [*links], bool(content.get("directed")), attributes, not content.get("multigraph"))


def read_graph(graph: AttributeGraph, reading: ReadOptions) -> Listing:
    edges = [{str(name): value for name, value in data.items()} for *_, data in graph.edges]
    if not reading.literal:
        edges = [_unnested(edge) for edge in edges]
    pairs = [frozenset(edge[:2]) for edge in graph.edges]
    chosen = {fields.capacity_name(names, reading) for names in dict.fromkeys(map(tuple, edges))}
    columns = {name: [str(edge.get(name, "")) for edge in edges] for name in sorted(set[str]().union(*edges))}
    for name, values in columns.items():
        unread.refuse_in_links(name, values, pairs, reading, name in chosen)
    reader = _Capacities(edges, graph.attributes, reading)
    nodes = {
        node: ListedNode(str(data.get("label", data.get("name", node))), _position(data))
        for node, data in graph.nodes.items()
    }
    links = []
    for (source, target, _), edge in zip(graph.edges, edges, strict=True):
        try:
            links.append(ListedLink(source, target, reader.of(edge)))
        except InputError as error:
            ends = [nodes[end].name if end in nodes else end for end in (source, target)]
            raise InputError(f"for the link from {ends[0]!r} to {ends[1]!r}, {str(error).removesuffix('.')}.") from None
    if not any(link.capacity for link in links) and not reading.capacity:
        _warn_of_numbers(edges, reading)
    if "dist" in columns and "stats" in graph.attributes:  # topohub's
        columns["dist (km)"] = columns.pop("dist")
    links = link_costs.with_costs(links, columns, "", reading)
    directed = graph.directed or (graph.simple and not reading.literal)
    return Listing(nodes, links, directed, _demands(graph), unread=reader.unread)


def _unnested(edge: Attributes) -> Attributes:
    """With the attributes that it keeps under a name such as `properties`."""
    groups = [value for name, value in edge.items() if key(name) in NESTS and isinstance(value, dict)]
    return {str(name): value for group in groups for name, value in group.items()} | edge


class _Capacities:
    """Reads each edge's capacity from an attribute that is named for it, or else from its label."""

    def __init__(self, edges: list[Attributes], graph: Attributes, reading: ReadOptions) -> None:
        self._graph = {str(name): value for name, value in graph.items()}
        self._reading = reading
        self._names = {names: fields.capacity_name(names, reading) for names in {tuple(edge) for edge in edges}}
        texts = [str(edge[name]) for edge in edges if (name := self._names[tuple(edge)])]
        self._numbers = Numbers(texts, ",", reading.literal)
        self._in_bits = any(name == "LinkSpeedRaw" for name in self._names.values())
        self.unread: str | None = None

    def of(self, edge: Attributes) -> Rate | None:
        name = self._names[tuple(edge)]
        if name is None or edge[name] in (None, ""):
            return None if self._reading.literal else self._from_label(edge)
        value = edge[name]
        if name == "LinkSpeed" and not is_rate(str(value)):  # the Topology Zoo's ranges
            self.unread = f"{name} {value!r}"
            return None
        try:
            unit = None if self._reading.literal else self._unit(name, edge)
            is_plain = isinstance(value, int | float) and not isinstance(value, bool)
            rate = Rate(float(value), unit) if is_plain else read_rate(str(value).strip(), self._numbers, unit)
        except InputError as error:
            raise InputError(f"{name} {error}") from None
        return Rate(rate.value * rate.unit, 1.0) if self._in_bits and rate.unit else rate

    def _unit(self, name: str, edge: Attributes) -> float | None:
        if name == "LinkSpeedRaw":
            return 1.0
        if own := unit_in_name(name, RATES):
            return own
        for attributes in (edge, self._graph):
            at = unit_column(list(attributes), (*fields.CAPACITY_NAMES, key(name)))
            if at is not None and not is_ignored(list(attributes)[at], set(self._reading.ignore) - {"*"}):
                return spelled_unit(str(list(attributes.values())[at]))
        return None

    def _from_label(self, edge: Attributes) -> Rate | None:
        """One rate, such as in `Peering, 1 Gbps` or `OC192/STM64`; not a range."""
        for name, value in edge.items():
            if key(name) not in LABELS or is_ignored(name, self._reading.ignore):
                continue
            label = str(value)[:200]
            found = [match[0].replace("B", "b") for match in RATE_IN_LABEL.finditer(label)]  # no link is sold in bytes
            rates = [read_rate(cell, Numbers([], literal=True)) for cell in found]
            bits = [rate.value * (rate.unit or 1.0) for rate in rates]
            if bits and not RANGE.search(label) and np.allclose(bits, bits[0], rtol=0.05):
                return Rate(bits[0], 1.0)
            if bits:
                self.unread = f"{name} {label!r}"
        return None


def _warn_of_numbers(edges: list[Attributes], reading: ReadOptions) -> None:
    names = {name for edge in edges for name, value in edge.items() if isinstance(value, int | float)}
    names = {name for name in names if not link_costs.is_read(name, reading)}
    if unknown := sorted(name for name in names if name not in NOT_MEASURES and not is_ignored(name, reading.ignore)):
        logger.warning("All links are alike, since no attribute is named capacity. Not read: %s.", ", ".join(unknown))


def _strict_gml(text: str) -> str:
    if not re.search(r"\bmultigraph\s+\d", text):  # the Topology Zoo has parallel links and does not say so
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    text = re.sub(r"(?<=\s)(\d+)([eE][+-]?\d+)(?=[\s\]])", r"\1.0\2", text)  # networkx would read 1e+09 as 1
    return text.encode("ascii", "xmlcharrefreplace").decode()


def _position(data: Attributes) -> tuple[float, float] | None:
    given: Any = {key(str(name)): value for name, value in data.items()}
    try:
        x, y = given.get("pos") or (given.get("longitude", given.get("x")), given.get("latitude", given.get("y")))
        return (float(x), float(y)) if np.isfinite([float(x), float(y)]).all() else None
    except (TypeError, ValueError):
        return None


def _demands(graph: AttributeGraph) -> list[tuple[Hashable, Hashable, float]]:
    """As topohub has them: by source, then by target."""
    by_text = {str(node): node for node in graph.nodes}
    try:
        rows = graph.attributes.get("demands", {}).items()
        return [(by_text[source], by_text[target], float(rate)) for source, row in rows for target, rate in row.items()]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("its demands should be rates by the id of their source, then of their target.") from None
