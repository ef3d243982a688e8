"""Tables of nodes by nodes: in blocks as a spreadsheet saves them, with or without labels, or one to a line."""

import re
from collections.abc import Callable
from itertools import product, zip_longest
from typing import NamedTuple

from envs_native.settings import InputError
from envs_native.tables.labels import Labels, counts_up
from envs_native.tables.numbers import FAULTY, are_plain, is_number
from envs_native.tables.rows import Row, Sheet

TOTALS = ("total", "totals", "sum", "grand total", "all")
UNIX_TIME = re.compile(r"1\d{9}(\d{3}|\.\d+)?")
UNIT_AT_END = re.compile(r"\s*[(\[][^(\[]*[)\]]$")


class MatrixCells(NamedTuple):
    """Rows and columns are in the order of the nodes."""

    cells: list[list[str]]
    lines: list[int]  # of each row
    corner: str = ""  # of its header
    stamp: str = ""  # before a matrix on one line


class MatrixReader:
    """`is_value` tells an entry from a word of a title. In a `ragged` table, rows may end at their last entry."""

    def __init__(self, sheet: Sheet, labels: Labels, is_value: Callable[[str], bool], ragged: bool = False) -> None:
        self._labels = labels
        self._size = len(labels)
        self._is_value = is_value
        self._delimiter = sheet.delimiter
        self._ragged = ragged or not sheet.delimiter  # a workbook keeps no empty cells
        self._rows: list[Row] = []
        self.notes = sheet.name_as_note
        """Titles, comments and the corners of headers, as far as they have been read."""
        for row in sheet.rows:
            if not row.is_comment or FAULTY.fullmatch(row.cells[0]):
                self._rows.append(row)
            elif self._is_header(bare := row.uncommented(sheet.delimiter)):
                self._rows.append(bare)
            else:
                self.notes.append(row)
        self._join_axis_names()
        self._name_numbered_variables()

    def read(self, literal: bool = False) -> list[MatrixCells]:
        """Taken `literal`ly, a line that counts the columns of flattened matrices is one of them."""
        body = [row for row in self._rows if self._holds_values(row)]
        has_pairs = any(self._pairs(row) for row in self._rows[:10])
        is_wide = any(len(row.cells) - row.cells.index(row.filled[0]) > 2 * self._size for row in body)
        if has_pairs or is_wide or (len(body) == len(self._rows) == 1 and not self._is_header(body[0])):
            blocks = self._by_line(literal)
        else:
            blocks = self._by_block(numbers_can_head=len(body) % (self._size + 1) == 0)
        if not blocks:
            split = f", with {self._delimiter!r} taken for its separator" if self._delimiter else ""
            raise InputError(f"it holds no table of {self._size} × {self._size} values{split}.")
        return blocks

    def _join_axis_names(self) -> None:
        """pandas names a pivot's columns in its corner, and its rows on a line of their own. Both go in the corner."""
        rows = self._rows
        for at in reversed(range(len(rows) - self._size - 1)):
            header = rows[at]
            axis = rows[at + 1]
            first = rows[at + 2]
            if len(axis.cells) > 1 or len(header.cells) != self._size + 1 or not self._is_header(header):
                continue
            names = axis.cells[0], header.cells[0]
            if self._is_node(first.cells[0]) and not any(self._is_node(name) or self._is_value(name) for name in names):
                rows[at : at + 2] = [header._replace(cells=[" \\ ".join(names), *header.cells[1:]])]

    def _name_numbered_variables(self) -> None:
        """R heads unnamed columns with V1, V2, ..., and counts the rows from 1."""
        rows = self._rows
        names = list(self._labels.names)
        variables = [f"V{number + 1}" for number in range(self._size)]
        for at, row in enumerate(rows):
            if row.filled != variables or self._is_header(row):
                continue
            rows[at] = row._replace(cells=row.cells[: -self._size] + names)
            for number, other in enumerate(rows[at + 1 : at + 1 + self._size], 1):
                if other.width > self._size and other.cells[0] == str(number):
                    rows[at + number] = other._replace(cells=[names[number - 1], *other.cells[1:]])

    def _holds_values(self, row: Row) -> bool:
        if len(row.cells) > 3 and are_plain(row.cells[1:]) and not self._is_total(row.cells[0]):
            return True
        filled = row.filled
        known = sum(self._is_value(cell) or bool(FAULTY.fullmatch(cell)) or self._is_node(cell) for cell in filled)
        sparse = known == len(filled) and not row.cells[0] and row.width >= self._size
        return (sparse or 2 * known > max(len(filled), 2)) and not self._is_total(filled[0])

    def _is_node(self, cell: str) -> bool:
        return self._labels.find(cell) is not None

    def _is_total(self, cell: str) -> bool:
        return cell.lower() in TOTALS and not self._is_node(cell)

    def _column_labels(self, row: Row) -> list[str]:
        return row.cells[-self._size :]

    def _is_header(self, row: Row) -> bool:
        return self._labels.order(self._column_labels(row)) is not None

    def _by_block(self, numbers_can_head: bool) -> list[MatrixCells]:
        blocks = []
        rows = self._rows
        size = self._size
        at = 0
        while at < len(rows):
            row, below = self._without_extra_columns(rows[at], rows[at + 1 : at + 1 + size])
            numeric = all(map(is_number, row.cells))
            labelled = any(len(other.filled) > size for other in below)
            if self._is_header(row) and (not numeric or labelled or numbers_can_head):
                corner = rows[at].filled[0]
                blocks.append(self._block(row, below)._replace(corner="" if self._is_node(corner) else corner))
                at += 1 + size
                continue
            self._refuse_foreign_header(row, below)
            if self._holds_values(row):
                blocks.append(self._block(None, rows[at : at + size]))
                at += size
            else:
                self.notes.append(row)
                at += 1
        return blocks

    def _without_extra_columns(self, header: Row, rows: list[Row]) -> tuple[Row, list[Row]]:
        """Where both sides of a table are named, its labels may be in any column, and it may have totals or remarks."""
        columns = [at for at, cell in enumerate(header.cells) if self._is_node(cell)]
        if len(columns) != self._size or len(rows) != self._size or any(row.width <= columns[-1] for row in rows):
            return header, rows
        by_column = enumerate(zip_longest(header.cells, *(row.cells for row in rows), fillvalue=""))
        others = {at: list(cells) for at, cells in by_column if at not in columns and not self._is_total(cells[0])}
        label = next((at for at, cells in others.items() if self._labels.order(cells[1:]) is not None), None)
        remarks = [cell for at, cells in others.items() if at != label for cell in cells if cell]
        if label is None or any(map(self._is_value, remarks)):
            return header, rows
        self.notes.append(Row(header.line, [others[label][0], *dict.fromkeys(remarks)], 0))

        def cut(row: Row) -> Row:
            cells = [row.cells[at] if at < len(row.cells) else "" for at in (label, *columns)]
            return Row(row.line, cells, len(cells))

        names = cut(header).cells[1:]
        return Row(header.line, ["", *names], 1 + len(names)), [cut(row) for row in rows]

    def _refuse_foreign_header(self, row: Row, below: list[Row]) -> None:
        """Columns under names that we do not know could be in any order."""
        if not below or self._is_header(below[0]) or self._is_total(row.filled[0]):
            return
        labels = row.cells[1:]
        if len(labels) > 1 and counts_up(labels) and labels == [other.cells[0] for other in below[: len(labels)]]:
            raise InputError(
                f"line {row.line} holds labels for {len(labels)} nodes, and the topology has {self._size}."
            )
        wordy = not any(self._is_value(cell) or FAULTY.fullmatch(cell) for cell in self._column_labels(row))
        if wordy and len(row.filled) in (self._size, self._size + 1) and self._holds_values(below[0]):
            mismatch = self._labels.mismatch(self._column_labels(row))
            raise InputError(f"among the labels on line {row.line}, {mismatch}.")

    def _block(self, header: Row | None, rows: list[Row]) -> MatrixCells:
        size = self._size
        columns = None
        if header:
            columns = self._labels.order(self._column_labels(header))
            self.notes.append(header._replace(cells=header.cells[:-size]))
        rows = _without_margin(rows, size)
        widest = max((len(row.cells) for row in rows), default=0)
        if len(rows) < size or widest > size + 1 or (max(row.width for row in rows) < size and not self._ragged):
            raise InputError(
                f"from line {(header or rows[0]).line} there are {len(rows)} rows of up to {widest} cells. The "
                f"topology has {size} nodes, so a table is {size} × {size}, besides any labels. A list of pairs needs "
                "a header, such as source,target,demand."
            )
        order = self._row_order(rows, labelled=widest > size or bool(header and len(header.cells) > size))
        skipped = int(order is not None)
        order = order or columns or list(range(size))
        columns = columns or order
        cells = [[""] * size for _ in rows]
        lines = [0] * size
        for node, row in zip(order, rows, strict=True):
            due = size - (node == columns[-1])  # the diagonal may be left out
            if row.width - skipped < due and not self._ragged:
                raise InputError(f"line {row.line} has {row.width - skipped} values for {size} nodes.")
            lines[node] = row.line
            for column, cell in zip(columns, row.cells[skipped:], strict=False):
                cells[node][column] = cell
        return MatrixCells(cells, lines)

    def _row_order(self, rows: list[Row], labelled: bool) -> list[int] | None:
        """The node of each row, if the first column holds labels."""
        firsts = [row.cells[0] if row.cells else "" for row in rows]
        order = self._labels.order(firsts)
        if order is not None and (labelled or not any(map(self._is_value, firsts))):
            return order
        for row in rows:
            if len(row.cells) > self._size:
                raise InputError(
                    f"line {row.line} has {self._size + 1} cells for {self._size} nodes, so the first column should "
                    f"hold labels, but {self._labels.mismatch(firsts)}."
                )
        return None

    def _pair(self, cell: str) -> tuple[int, int] | None:
        return self._labels.find_pair(cell) or self._labels.find_pair(UNIT_AT_END.sub("", cell[:200]))

    def _note_of_pairs(self, header: Row) -> Row:
        """Its first cell, and the unit behind its pairs."""
        cells = [cell for cell in header.cells if self._pair(cell)]
        units = {"" if self._labels.find_pair(cell) else UNIT_AT_END.findall(cell[:200])[0].strip() for cell in cells}
        if len(units) > 1:
            raise InputError(f"the pairs on line {header.line} differ in their units. Give all the same.")
        return header._replace(cells=[header.cells[0], *units])

    def _pairs(self, row: Row) -> list[tuple[int, int] | None] | None:
        """The pair of each column, if this is a header such as `time, A->B, A->C`."""
        if len(row.cells) < 3 or self._pair(row.cells[-1]) is None:
            return None
        pairs = [self._pair(cell) for cell in row.cells]
        if 2 * pairs.count(None) > len(pairs):
            return None
        for at, pair in enumerate(pairs):
            if (pair is None and at) or (pair and pairs.index(pair) != at):
                raise InputError(f"on line {row.line}, {row.cells[at][:40]!r} is no pair of nodes, or is there twice.")
        return pairs

    def _by_line(self, literal: bool) -> list[MatrixCells]:
        size = self._size
        blocks = list[MatrixCells]()
        row_by_row: list[tuple[int, int] | None] = list(product(range(size), range(size)))
        pairs = None
        for row in self._rows:
            numbered = len(row.cells) - size**2 in (0, 1) and counts_up(row.cells[-(size**2) :])
            if named := self._pairs(row):
                pairs = named
                self.notes.append(self._note_of_pairs(row))
            elif numbered and not literal and not blocks and row is not self._rows[-1]:
                pairs = [None] * (len(row.cells) - size**2) + row_by_row
            elif self._holds_values(row) or len(row.filled) >= size * (size - 1) or (pairs and len(row.filled) > 1):
                is_time = not self._is_value(row.cells[0]) or bool(UNIX_TIME.fullmatch(row.cells[0]))
                stamped = len(row.cells) > size**2 and is_time
                blocks.append(self._line(row, pairs or [None] * stamped + row_by_row))
            else:
                self.notes.append(row)
        return blocks

    def _line(self, row: Row, pairs: list[tuple[int, int] | None]) -> MatrixCells:
        size = self._size
        if len(row.cells) > len(pairs) or (row.width < len(pairs) and not self._ragged):
            raise InputError(
                f"line {row.line} has {len(row.cells)} values. With {size} nodes, {len(pairs)} are expected."
            )
        cells = [[""] * size for _ in range(size)]
        for pair, cell in zip(pairs, row.cells, strict=False):
            if pair:
                cells[pair[0]][pair[1]] = cell
        return MatrixCells(cells, [row.line] * size, stamp="" if pairs[0] else row.cells[0])


def _without_margin(rows: list[Row], size: int) -> list[Row]:
    """Less the empty columns on the left, as far as the table can do without them."""
    if not rows:
        return rows
    empty = min(next((at for at, cell in enumerate(row.cells) if cell), row.width) for row in rows)
    margin = max(0, min(empty, max(row.width for row in rows) - size))
    return [Row(row.line, row.cells[margin:], row.width - margin) for row in rows]
