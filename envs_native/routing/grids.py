"""Square tables in a text file: one to a line, or as a spreadsheet saves them, with or without labels."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envs_native.settings import InputError
from envs_native.sheets import DELIMITERS, NUMBER, Row, split_rows

SAMPLE_CHARACTERS = 100_000  # which decide the delimiter
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Grid(NamedTuple):
    """Rows and columns are in the order of the nodes."""

    cells: list[list[str]]
    lines: list[int]  # of each row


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
        """The node of each label, if they name every node once, or count them from 0 or from 1."""
        found = [node for label in labels if (node := self.find(label)) is not None]
        if len(labels) == len(set(found)) == len(self.names):
            return found
        counted = any(labels == [str(first + node) for node in range(len(self.names))] for first in (0, 1))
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


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def decimal_commas(cells: Iterator[str]) -> bool:
    """Whether some cell shows that a comma marks a fraction here."""
    return any("," in cell and is_number(cell) and not THOUSANDS.fullmatch(cell) for cell in cells)


def number(cell: str, commas: bool) -> float:
    """`commas` says that the file has decimal commas. An error's message continues "the rate ... "."""
    if not is_number(cell):
        raise InputError(f"is {repr(cell[:40]) if cell else 'empty'}, and should be a plain number")
    if THOUSANDS.fullmatch(cell.replace(".", ",") if commas else cell) and commas == ("." in cell):
        raise InputError(f"is {cell!r}, a fraction or thousands? Write numbers with no thousands separator")
    return float(cell.replace(",", "."))


def sheet_rows(text: str, is_value: Callable[[str], bool]) -> list[Row]:
    """The rows that are not comments, by the delimiter that yields most values."""

    def values(delimiter: str) -> int:
        rows = split_rows(text[:SAMPLE_CHARACTERS].replace('"', ""), delimiter)
        return sum(is_value(cell) for _, cells in rows if len(cells) > 1 for cell in cells)

    try:
        return [row for row in split_rows(text, max(DELIMITERS, key=values)) if not row[1][0].startswith("#")]
    except csv.Error as error:
        raise InputError(f"it cannot be read as a table ({error}).") from None


def without_margin(rows: list[Row]) -> list[Row]:
    """Less the empty columns on the left."""
    margin = min((next(at for at, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def read_grids(text: str, nodes: Nodes, sparse: bool = False) -> list[Grid]:
    """Every table of `text`. Titles and notes, which are rows of few cells, are passed over.

    In a `sparse` table, any cell may be empty.
    """
    size = len(nodes.names)

    def is_value(cell: str) -> bool:
        return is_number(cell) or nodes.find(cell) is not None

    def in_table(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        mostly = 2 * sum(map(is_value, filled)) > max(len(filled), 0 if sparse and len(cells) > 1 else 2)
        return mostly or (len(filled) >= size and is_value(filled[-1]))

    every = sheet_rows(text, is_value)
    rows = without_margin([row for row in every if in_table(row[1])])
    if not rows:
        raise InputError(f"it holds no table of {size} × {size} values." if every else "the file is empty.")
    if max(len(cells) for _, cells in rows) > 2 * size or len(rows) == 1:
        return [_on_one_line(line, cells, size) for line, cells in rows]
    labelled = max(len(cells) for _, cells in rows) > size
    headed = nodes.order(rows[0][1][-size:]) is not None and (labelled or len(rows) % (size + 1) == 0)
    if not headed:
        _refuse_foreign_header([row for row in every if row[0] <= rows[0][0]][-2:], nodes)
    height = size + headed
    for _, cells in rows[headed:] if sparse else ():
        cells += [""] * (size + labelled - len(cells))
    if len(rows) % height or max(len(cells) for _, cells in rows) > size + 1:
        line, widest = max(rows, key=lambda row: len(row[1]))
        raise InputError(
            f"lines {rows[0][0]} to {rows[-1][0]} hold {len(rows)} rows of up to {len(widest)} cells (line {line}). "
            f"The topology has {size} nodes, so a table is {size} × {size}, besides any labels, and has no totals."
        )
    return [_square(rows[at : at + height], nodes, headed, labelled) for at in range(0, len(rows), height)]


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
