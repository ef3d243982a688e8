"""A graph from an edge list or an adjacency matrix, as people and spreadsheets save them."""

import re
from itertools import chain, dropwhile, product
from typing import Any

import networkx as nx

from envs_native.routing.grids import Nodes, decimal_commas, is_number, number, read_grids, sheet_rows, without_margin
from envs_native.routing.topology import MAX_NODES
from envs_native.settings import InputError
from envs_native.sheets import Row

CAPACITY_NAMES = ("capacity", "bandwidth", "linkspeedraw", "datarate", "bitrate", "bw")
END_NAMES = (
    *[("source", "target"), ("source", "destination"), ("from", "to"), ("src", "dst"), ("src", "dest")],
    *[("node1", "node2"), ("nodea", "nodeb"), ("u", "v"), ("start", "end"), ("tail", "head")],
)
UNIT = re.compile(r"[(\[].*[)\]]")
NO_LINK = ("", "-", "0", "-1")


def letters(name: str) -> str:
    """`Capacity (Mbit/s)` is capacity."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name[:100]).lower())


def graph_from_table(text: str) -> Any:
    rows = sheet_rows(text, lambda cell: is_number(cell) or not re.search(r"^$|[,;|\t]", cell))
    if not rows:
        raise InputError("the file is empty.")
    for at, (_, cells) in enumerate(rows):
        header = [letters(cell) for cell in cells]
        for ends in END_NAMES:
            if set(ends) <= set(header):
                body = [row for row in rows[at + 1 :] if row[1] != cells]
                return _from_edges(body, [*map(header.index, ends), *_capacity_column(header, ends, rows[at][0])])
    rows = without_margin(list(dropwhile(lambda row: len(row[1]) == 1, rows)))  # less any title
    if (names := _matrix_names(rows)) is not None:
        return _from_matrix(text, names)
    for line, cells in rows:
        if len(cells) > 3 or (len(cells) == 3 and not is_number(cells[2])):
            raise InputError(
                f"line {line} is neither a row of a square matrix nor a link: two nodes, and perhaps a capacity. "
                "Other columns need a header that has source, target and capacity."
            )
    return _from_edges(rows, [0, 1, 2])


def _capacity_column(header: list[str], ends: tuple[str, str], line: int) -> list[int]:
    found = [at for name in CAPACITY_NAMES for at, cell in enumerate(header) if cell.startswith(name)]
    if not found and (others := [name for name in header if name and name not in ends]):
        raise InputError(
            f"the header on line {line} has no column capacity. Name {others[0]!r} so if it is that, or remove it."
        )
    return found[:1]


def _from_edges(rows: list[Row], columns: list[int]) -> Any:
    graph, lines, commas = (
        nx.DiGraph(),
        dict[tuple[str, str], int](),
        decimal_commas(chain.from_iterable(cells for _, cells in rows)),
    )
    for line, cells in rows:
        u, v, *stated = (cells[column] if column < len(cells) else "" for column in columns)
        u, v = _whole(u), _whole(v)
        if not u or not v:
            raise InputError(f"line {line} should name two nodes.")
        if lines.setdefault((u, v), line) != line:
            raise InputError(f"lines {lines[u, v]} and {line} list the same link. Give parallel links as one.")
        try:
            graph.add_edge(u, v, **({"capacity": number(stated[0], commas)} if any(stated) else {}))
        except InputError as error:
            raise InputError(f"line {line}: the capacity {error}.") from None
    spellings: dict[str, str] = {}
    for node in graph:
        if (other := spellings.setdefault(re.sub(r"[\s.,]+", " ", node.casefold()).strip(), node)) != node:
            raise InputError(f"{other!r} and {node!r} differ only in letter case or punctuation. Are they one node?")
    return graph


def _whole(name: str) -> str:
    """A node's number that was saved as a float, such as 3.0."""
    return f"{float(name):.0f}" if re.fullmatch(r"\d{1,9}\.0*|\d\.\d+e\+0\d", name) else name


def _matrix_names(rows: list[Row]) -> list[str] | None:
    """The nodes, if these rows are an adjacency matrix."""
    body = [cells for _, cells in rows if 2 * sum(map(is_number, cells)) > sum(map(bool, cells))]
    width = max(map(len, body), default=0)
    if width > MAX_NODES + 1:
        raise InputError(f"it has {width} columns, and a topology may have {MAX_NODES} nodes.")
    labels = [cells[0] for cells in body[1 - width :]]
    are_names = len(set(labels)) == len(labels) == width - 1 >= 3
    if are_names and any(
        set(map(str.casefold, cells[1 - width :])) == set(map(str.casefold, labels)) for _, cells in rows
    ):
        return labels
    if len(body) >= width >= 3 and len(rows) > width:
        header, counted = rows[-1 - width][1], ([*map(str, range(first, first + width))] for first in (0, 1))
        if len(set(header)) == width and (header in counted or not any(map(is_number, header))):
            return header
    if are_names and len(body) == len(labels):
        return labels
    is_square = len(body) == width >= 3 and all(len(cells) >= width - 1 for cells in body)
    hollow = is_square and all([*cells, ""][at] in (*NO_LINK, "0.0") for at, cells in enumerate(body))
    return [str(node) for node in range(width)] if hollow or width > 3 else None


def _from_matrix(text: str, names: list[str]) -> Any:
    """Entries are capacities, unless all are 0 or 1."""
    grid, *more = read_grids(text, Nodes(names), sparse=True)
    if more:
        raise InputError(f"it holds {1 + len(more)} matrices, and should hold one.")
    values, commas = {}, decimal_commas(chain.from_iterable(grid.cells))
    for row, column in product(range(len(names)), repeat=2):
        cell = grid.cells[row][column]
        try:
            if row != column and cell not in NO_LINK and (value := number(cell, commas)):
                values[names[row], names[column]] = value
        except InputError as error:
            raise InputError(f"line {grid.lines[row]}: the entry for {names[column]!r} {error}.") from None
    graph, plain = nx.DiGraph(), set(values.values()) == {1}
    graph.add_nodes_from(names)
    graph.add_edges_from((*ends, {} if plain else {"capacity": value}) for ends, value in values.items())
    return graph
