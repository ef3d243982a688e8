"""A graph from an edge list or an adjacency matrix, as people and spreadsheets save them."""

import re
from collections.abc import Iterable
from itertools import dropwhile, product
from typing import Any

import networkx as nx

from envs_native.routing import grids
from envs_native.routing.grids import Nodes
from envs_native.routing.topology import MAX_NODES
from envs_native.settings import InputError
from envs_native.sheets import Row, is_number, number

CAPACITY_NAMES = ("capacity", "bandwidth", "linkspeedraw", "datarate", "bitrate", "bw")
END_NAMES = (
    *[("source", "target"), ("source", "destination"), ("origin", "destination"), ("from", "to"), ("src", "dst")],
    *[("src", "dest"), ("fromnode", "tonode"), ("node1", "node2"), ("nodea", "nodeb"), ("u", "v"), ("tail", "head")],
)
UNIT = re.compile(r"[(\[].*[)\]]")
NO_LINK = ("", "-", "0", "-1")


def letters(name: str) -> str:
    """`Capacity (Mbit/s)` is capacity."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name[:100]).lower())


def capacity_name(names: Iterable[str]) -> str | None:
    """The one of these columns or attributes that holds the capacity."""
    near = [name for name in names if letters(name).startswith(CAPACITY_NAMES) and not letters(name).endswith("unit")]
    found = [name for name in near if letters(name) in CAPACITY_NAMES] or near
    if len(found) > 1:
        raise InputError(f"both {found[0]!r} and {found[1]!r} could be the capacity. Keep one.")
    return found[0] if found else None


def graph_from_table(text: str) -> Any:
    text = re.sub(r"(?<=[^\s,;|])[ \t]+#[ \t].*", "", text)  # comments at the ends of lines
    rows = grids.sheet_rows(text, lambda cell: is_number(cell) or not re.search(r"^$|[,;|\t]", cell), _names_the_ends)
    if not rows:
        raise InputError("the file is empty.")
    mark = grids.decimal_mark(text, rows)
    for at, (line, cells) in enumerate(rows):
        if _names_the_ends(cells):
            body = [row for row in rows[at + 1 :] if row[1] != cells]
            return _from_edges(body, _columns(line, cells, body), mark)
    rows = grids.without_margin(list(dropwhile(lambda row: len(row[1]) == 1, rows)))  # less any title
    if (names := _matrix_names(rows)) is not None:
        return _from_matrix(text, names)
    for line, cells in rows:
        lone = line == rows[0][0] and len(rows) > 2 and not any({*cells[:2]} & {*other[:2]} for _, other in rows[1:])
        if lone or len(cells) > 3 or (len(cells) == 3 and not is_number(cells[2])):
            raise InputError(
                f"line {line} is neither a row of a square matrix nor a link of this network: two nodes, and perhaps "
                "a capacity. A header should have source and target, and capacity if there are other columns."
            )
    return _from_edges(rows, [0, 1, 2], mark)


def _ends(cells: list[str]) -> list[int]:
    header = [letters(cell) for cell in cells]
    return next(([*map(header.index, ends)] for ends in END_NAMES if set(ends) <= set(header)), [])


def _names_the_ends(cells: list[str]) -> bool:
    return len(cells) < 100 and bool(_ends(cells))


def _columns(line: int, header: list[str], body: list[Row]) -> list[int]:
    """Those of the two nodes, and of any capacity."""
    ends, capacity = _ends(header), capacity_name(header)
    if not capacity and (others := [name for at, name in enumerate(header) if name and at not in ends]):
        raise InputError(
            f"the header on line {line} has no column capacity. Name {others[0]!r} so if it is that, or remove it."
        )
    units = [at for at, name in enumerate(header) if letters(name).endswith(("unit", "units"))]
    for line, cells in body:
        if len(cells) > len(header):
            raise InputError(
                f"line {line} has {len(cells)} cells for {len(header)} columns. Write numbers with no thousands "
                "separator, and with decimal commas separate the cells by semicolons."
            )
        if any(cells[at : at + 1] != body[0][1][at : at + 1] for at in units):
            raise InputError(f"lines {body[0][0]} and {line} have different units. Give all capacities in one.")
    return ends + ([header.index(capacity)] if capacity else [])


def _from_edges(rows: list[Row], columns: list[int], mark: str) -> Any:
    graph, lines = nx.DiGraph(), dict[tuple[str, str], int]()
    for line, cells in rows:
        u, v, *stated = (cells[column] if column < len(cells) else "" for column in columns)
        u, v = grids.whole(u), grids.whole(v)
        if not u or not v or "#" in (u[0], v[0]):
            raise InputError(f"line {line} should name two nodes, and neither may start with #.")
        if lines.setdefault((u, v), line) != line:
            raise InputError(f"lines {lines[u, v]} and {line} list the same link. Give parallel links as one.")
        try:
            graph.add_edge(u, v, **({"capacity": number(stated[0], mark)} if any(stated) else {}))
        except InputError as error:
            raise InputError(f"line {line}: the capacity {error}.") from None
    spellings: dict[str, str] = {}
    for node in graph:
        if (other := spellings.setdefault(re.sub(r"[\s.,]+", " ", node.casefold()).strip(), node)) != node:
            raise InputError(f"{other!r} and {node!r} differ only in letter case or punctuation. Are they one node?")
    return graph


def _matrix_names(rows: list[Row]) -> list[str] | None:
    """The nodes, if these rows are an adjacency matrix."""
    for at, (_, cells) in enumerate(rows[:10]):
        labels = [row[0] for _, row in rows[at + 1 :]]
        if len(set(labels)) == len(labels) == len(cells) - 1 >= 3 and _same_names(cells[1:], labels):
            return labels
    body = [cells for _, cells in rows if 2 * sum(map(is_number, cells)) > sum(map(bool, cells))]
    width = max(map(len, body), default=0)
    if width > MAX_NODES + 1:
        raise InputError(f"it has {width} columns, and a topology may have {MAX_NODES} nodes.")
    if len(body) >= width >= 3 and len(rows) > width:
        header = rows[-1 - width][1]
        if len(set(header)) == width and (grids.counts_up(header) or not any(map(is_number, header))):
            return header
    if len(body) == len({cells[0] for cells in body}) == width - 1 >= 3:
        return [cells[0] for cells in body]
    is_square = len(body) == width >= 3 and all(len(cells) >= width - 1 for cells in body)
    hollow = is_square and all([*cells, ""][at] in (*NO_LINK, "0.0") for at, cells in enumerate(body))
    return [str(node) for node in range(width)] if hollow or width > 3 else None


def _same_names(one: list[str], other: list[str]) -> bool:
    return {*map(str.casefold, one)} == {*map(str.casefold, other)}


def _from_matrix(text: str, names: list[str]) -> Any:
    """Entries are capacities, unless all are 0 or 1."""
    grid, *more = grids.read_grids(text, Nodes(names), sparse=True)
    if more:
        raise InputError(f"it holds {1 + len(more)} matrices, and should hold one.")
    values = {}
    for row, column in product(range(len(names)), repeat=2):
        cell = grid.cells[row][column]
        try:
            if row != column and cell not in NO_LINK and (value := number(cell, grid.mark)):
                values[names[row], names[column]] = value
        except InputError as error:
            raise InputError(f"line {grid.lines[row]}: the entry for {names[column]!r} {error}.") from None
    graph, plain = nx.DiGraph(), set(values.values()) == {1}
    graph.add_nodes_from(names)
    graph.add_edges_from((*ends, {} if plain else {"capacity": value}) for ends, value in values.items())
    return graph
