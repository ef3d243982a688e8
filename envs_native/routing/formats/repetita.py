"""REPETITA's .graph and .demands files. Nodes go by their place in the list, and rates are in kbit/s."""

import re
from collections.abc import Hashable

from envs_native.routing.formats import link_costs
from envs_native.routing.formats.listing import ListedLink, ListedNode, Listing, ReadOptions
from envs_native.routing.formats.rates import Rate, TrafficMatrix, matrix_of
from envs_native.settings import InputError

KBIT = 1000.0
COSTS = {"weight": "weight", "delay (us)": "delay"}
SECTION = re.compile(r"\s*(NODES|EDGES|DEMANDS)[ \t]+(\d+)\s*")

Entry = tuple[int, dict[str, str]]  # its line, and its values by column


def first_section(text: str) -> str | None:
    """NODES in a graph, DEMANDS in a matrix, and None in any other file."""
    found = SECTION.match(text)
    return found[1] if found and text[found.end() :].startswith("label") else None


def read_graph(text: str, reading: ReadOptions) -> Listing:
    sections = _sections(text)
    nodes: dict[Hashable, ListedNode] = {}
    for at, entry in enumerate(sections.get("NODES", [])):
        nodes[at] = ListedNode(entry[1]["label"], (_number(entry, "x"), _number(entry, "y")))
    edges = sections.get("EDGES", [])
    columns = {name: [values.get(own, "") for _, values in edges] for name, own in COSTS.items()}
    links = link_costs.with_costs([ListedLink(*_arc(entry, len(nodes))) for entry in edges], columns, "", reading)
    return Listing(nodes, links, directed=True, unit=KBIT, ordered=True)


def read_demands(text: str, size: int) -> TrafficMatrix:
    return matrix_of([_arc(entry, size) for entry in _sections(text)["DEMANDS"]], size)


def _sections(text: str) -> dict[str, list[Entry]]:
    """Each is its name and length, a header, and a line for each entry."""
    sections = dict[str, list[Entry]]()
    counts = dict[str, int]()
    name = ""
    header = list[str]()
    for line, content in enumerate(text.splitlines(), 1):
        if opened := SECTION.fullmatch(content):
            name = opened[1]
            header = []
            sections[name] = []
            counts[name] = int(opened[2])
        elif not header:
            header = content.split()
        elif values := content.strip().rsplit(maxsplit=len(header) - 1):  # a label may hold spaces
            if len(values) < len(header):
                raise InputError(f"line {line} has {len(values)} values for the columns {' '.join(header)}.")
            sections[name].append((line, dict(zip(header, values, strict=True))))
    for name, entries in sections.items():
        if len(entries) != counts[name]:
            raise InputError(f"it announces {counts[name]} {name} and lists {len(entries)}. Is the file whole?")
    return sections


def _arc(entry: Entry, size: int) -> tuple[int, int, Rate]:
    source = _number(entry, "src")
    target = _number(entry, "dest")
    rate = _number(entry, "bw")
    for end in (source, target):
        if not end.is_integer() or not 0 <= end < size:
            raise InputError(f"line {entry[0]} names node {end:g}, and the topology has nodes 0 to {size - 1}.")
    if not 0 <= rate < float("inf"):
        raise InputError(f"line {entry[0]}: bw is {rate:g}, and should be finite and not negative.")
    return int(source), int(target), Rate(rate, KBIT)


def _number(entry: Entry, column: str) -> float:
    line, values = entry
    try:
        return float(values[column])
    except (KeyError, ValueError):
        raise InputError(f"line {line} should have a number for {column}.") from None
