"""Square tables in a text file: one to a line, or as a spreadsheet saves them, with or without labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from envs_native.settings import InputError
from envs_native.sheets import Row, decimal_mark, is_number, sheet_rows, without_margin


class Grid(NamedTuple):
    """Rows and columns are in the order of the nodes."""

    cells: list[list[str]]
    lines: list[int]  # of each row
    mark: str = "."  # of decimals in its file, if that can be told


class Nodes:
    """Finds nodes by the names that a file gives them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: node for node, name in enumerate(names)}
        folded = [_folded(name) for name in names]
        self._loose = {name: node for node, name in enumerate(folded) if folded.count(name) == 1}

    def find(self, cell: str) -> int | None:
        return self._exact[cell] if cell in self._exact else self._loose.get(_folded(cell))

    def order(self, labels: list[str]) -> list[int] | None:
        """The node of each label, if they name every node once, or count them: from 0, or among numbers from 1."""
        found = [node for label in labels if (node := self.find(label)) is not None]
        if len(labels) == len(set(found)) == len(self.names):
            return found
        counted = len(labels) == len(self.names) and counts_up(labels) and (labels[0] == "0" or self.find("0") == 0)
        return list(range(len(labels))) if counted else None

    def complaint(self, labels: list[str]) -> str:
        for at, label in enumerate(labels):
            if self.find(label) is None:
                return f"{label[:40]!r} is not a node (the first are {', '.join(map(repr, self.names[:3]))})"
            if self.find(label) in map(self.find, labels[:at]):
                return f"{label[:40]!r} is there twice"
        return f"there are {len(labels)} for {len(self.names)} nodes"


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).removeprefix("'").casefold().split())


def counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + at) for at in range(len(cells))] for first in (0, 1))


def whole(cell: str) -> str:
    """A node's number that was saved as a float, such as 3.0, as a whole number."""
    is_float = re.fullmatch(r"\d{1,9}\.0*|\d\.\d+e\+0\d", cell)
    return f"{float(cell):.0f}" if is_float and float(cell).is_integer() else cell


def read_grids(text: str, nodes: Nodes, sparse: bool = False) -> list[Grid]:
    """Every table of `text`. In a `sparse` one, any cell may be empty."""
    size = len(nodes.names)

    def is_value(cell: str) -> bool:
        return is_number(cell) or nodes.find(cell) is not None

    every = sheet_rows(text, is_value, lambda cells: nodes.order(cells[-size:]) is not None)
    rows = without_margin(_less_titles(every, is_value, size, 0 if sparse else 2))
    if not rows:
        raise InputError(f"it holds no table of {size} × {size} plain values." if every else "the file is empty.")
    (widest_line, widest), mark = max(rows, key=lambda row: len(row[1])), decimal_mark(text, rows)
    if len(widest) > 2 * size or len(rows) == 1:
        return [_on_one_line(line, cells, size)._replace(mark=mark) for line, cells in rows]
    labelled, first = len(widest) > size, rows[0][1]
    headed = nodes.order(first[-size:]) is not None and (labelled or len(rows) % (size + 1) == 0)
    if not headed:
        _refuse_foreign_header([row for row in every if row[0] <= rows[0][0]][-2:], nodes)
        if counts_up(first[1:]) and first[1:] == [cells[0] for _, cells in rows[1 : len(first)]]:
            raise InputError(f"line {rows[0][0]} holds labels for {len(first) - 1} nodes, and the topology has {size}.")
    height = size + headed
    for _, cells in rows[headed:] if sparse else ():
        cells += [""] * (size + labelled - len(cells))
    if len(rows) % height or len(widest) > size + 1 or len(widest) < size:
        raise InputError(
            f"lines {rows[0][0]} to {rows[-1][0]} hold {len(rows)} rows of up to {len(widest)} cells "
            f"(line {widest_line}). The topology has {size} nodes, so a table is {size} × {size}, besides any labels. "
            "It has no totals, and is no list of pairs."
        )
    blocks = (rows[at : at + height] for at in range(0, len(rows), height))
    return [_square(block, nodes, headed, labelled)._replace(mark=mark) for block in blocks]


def _less_titles(rows: list[Row], is_value: Callable[[str], bool], size: int, few: int) -> list[Row]:
    """A title is mostly words, or has `few` cells. Once a table has begun, no row as wide as it is a title."""
    kept: list[Row] = []
    for line, cells in rows:
        filled = [cell for cell in cells if cell]
        wide = len(filled) >= size and (bool(kept) or is_value(filled[-1]) or len(filled) >= size**2)
        if wide or 2 * sum(map(is_value, filled)) > max(len(filled), few):
            kept.append((line, cells))
    return kept


def _refuse_foreign_header(rows: list[Row], nodes: Nodes) -> None:
    """Columns under names that we do not know could be in any order."""
    size = len(nodes.names)
    for line, cells in rows:
        if len([cell for cell in cells if cell]) in (size, size + 1) and not all(map(is_number, cells[1 - size :])):
            if any(map(is_number, cells[-size:])) and line == rows[-1][0]:
                return  # a row of values, with a fault that will be named
            raise InputError(f"among the labels on line {line}, {nodes.complaint(cells[-size:])}.")


def _on_one_line(line: int, cells: list[str], size: int) -> Grid:
    if len(cells) != size**2:
        raise InputError(f"line {line} has {len(cells)} values. The topology has {size} nodes, so {size**2} are due.")
    return Grid([cells[at : at + size] for at in range(0, size**2, size)], [line] * size)


def _square(rows: list[Row], nodes: Nodes, headed: bool, labelled: bool) -> Grid:
    size = len(nodes.names)
    columns = nodes.order(rows[0][1][-size:]) if headed else None
    if headed and columns is None:
        raise InputError(f"among the labels on line {rows[0][0]}, {nodes.complaint(rows[0][1][-size:])}.")
    rows = rows[headed:]
    order = columns or list(range(size))
    if labelled:
        labels = [cells[0] for _, cells in rows]
        if (found := nodes.order(labels)) is None:
            line = next(line for line, cells in rows if len(cells) > size)
            raise InputError(
                f"line {line} has {size + 1} cells for {size} nodes, so the first column should hold labels, "
                f"but {nodes.complaint(labels)}."
            )
        order = found
    columns = columns or order
    table, lines = [[""] * size for _ in rows], [0] * size
    for node, (line, cells) in zip(order, rows, strict=True):
        if len(cells) - labelled < size - (node == columns[-1]):  # the diagonal may be left empty
            raise InputError(f"line {line} has {len(cells) - labelled} values for {size} nodes.")
        lines[node] = line
        for column, cell in zip(columns, cells[labelled:], strict=False):
            table[node][column] = cell
    return Grid(table, lines)
