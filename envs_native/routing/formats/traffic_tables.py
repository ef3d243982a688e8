"""Traffic from a table: square matrices, or the long form with a row for each demand."""

import logging
import re
from collections import defaultdict
from datetime import datetime

from envs_native.routing.formats import fields
from envs_native.routing.formats.listing import Reading
from envs_native.routing.formats.rates import (
    NOTHING,
    Matrix,
    Rate,
    bits_per_second,
    is_rate,
    matrix_of,
    read_rate,
    spelled_unit,
)
from envs_native.settings import InputError
from envs_native.tables.columns import UNIT_WORD, Table, find_table, headed, is_ignored, key, unit_column, words
from envs_native.tables.labels import Labels
from envs_native.tables.numbers import Numbers, is_number, whole
from envs_native.tables.rows import Row, Sheet
from envs_native.tables.squares import Square, SquareReader
from envs_native.tables.units import unit_for_line, unit_in_name, units_in_notes

MAX_ENTRIES = 50_000_000  # of the matrices that one long table makes
RATE_NAMES = ("demand", "traffic", "rate", "bitrate", "volume", "load", "throughput", "value", "bandwidth", "bw")
AMOUNTS = ("bytes", "octets", "packets", "pkts")
TIME_WORDS = {"time", "timestamp", "ts", "t", "datetime", "date", "year", "month", "week", "day", "hour", "minute"}
SERIES_WORDS = {"matrix", "tm", "snapshot", "period", "interval", "epoch", "step", "slot", "scenario", "sample"}
LABEL_WORDS = {"id", "label", "name", "flow", "class", "service", "protocol", "app", "application", "customer", "note"}

logger = logging.getLogger("jaxmarl_lab")


def read_matrices(sheet: Sheet, labels: Labels, reading: Reading) -> list[Matrix]:
    def names_the_ends(names: list[str]) -> bool:
        return fields.end_columns(names) is not None and labels.order(names[-len(labels) :]) is None

    if table := find_table(sheet, names_the_ends, bits_per_second):
        return _from_long_form(table, labels, reading)
    rows = [row for row in sheet.rows if not row.is_comment]
    if rows and all(_is_demand(row, labels) for row in rows):
        return _from_long_form(headed(sheet, Row(0, ["source", "target", "demand"], 3)), labels, reading)
    reader = SquareReader(sheet, labels, is_rate)
    squares = reader.read(reading.literal)
    stated = {} if reading.literal else units_in_notes(reader.notes, bits_per_second)
    entries = (cell for square in squares for cells in square.cells for cell in cells)
    numbers = Numbers(entries, sheet.delimiter, reading.literal)
    _warn_of_triangle(squares[0])
    return [from_square(square, labels, numbers, unit_for_line(stated, min(square.lines))) for square in squares]


def from_square(square: Square, labels: Labels, numbers: Numbers, unit: float | None = None) -> Matrix:
    """An empty cell is no traffic, and the diagonal is not read."""
    demands = []
    for source, cells in enumerate(square.cells):
        for target, cell in enumerate(cells):
            try:
                if source != target and cell not in NOTHING:
                    demands.append((source, target, _traffic(cell, numbers, unit)))
            except InputError as error:
                line = f"line {square.lines[source]}: " if square.lines[source] else ""
                pair = f"from {labels.names[source]!r} to {labels.names[target]!r}"
                raise InputError(f"{line}the rate {pair} {error}.") from None
    return matrix_of(demands, len(labels))


def _traffic(cell: str, numbers: Numbers, unit: float | None) -> Rate:
    rate = read_rate(cell, numbers, unit)
    if rate.value < 0:
        raise InputError(f"is {rate.value:g}, and cannot be negative")
    return rate


def _warn_of_triangle(square: Square) -> None:
    below = [cell for at, cells in enumerate(square.cells) for cell in cells[:at]]
    above = [cell for at, cells in enumerate(square.cells) for cell in cells[at + 1 :]]
    if not any(below) or not any(above):
        logger.warning("Half of the traffic matrix is empty, so its traffic flows one way only.")


def _is_demand(row: Row, labels: Labels) -> bool:
    """With no header, only names tell a list of demands from a matrix."""
    return len(row.cells) == 3 and all(labels.find(cell) is not None and not is_number(cell) for cell in row.cells[:2])


def _from_long_form(table: Table, labels: Labels, reading: Reading) -> list[Matrix]:
    header, ends = table.header.cells, fields.end_columns(table.header.cells)
    assert ends is not None
    ignore = set(reading.ignore) - {"*"}
    others = [at for at, name in enumerate(header) if name and at not in ends and not is_ignored(name, ignore)]
    rates_at = _rate_column(table, others)
    units_at = unit_column(
        [name * (at in others) for at, name in enumerate(header)], (*RATE_NAMES, table.keys[rates_at])
    )
    others = [at for at in others if at not in (rates_at, units_at)]
    series = [at for at in others if set(words(header[at])) & (TIME_WORDS | SERIES_WORDS)]
    moments = list(zip(*map(table.column, series), strict=True)) if series else [()] * len(table.rows)
    pairs = list(zip(*_nodes(table, ends, labels), strict=True))
    for at in others:
        fields.refuse_unread(header[at], table.column(at), reading)
        if at not in series and not is_ignored(header[at], reading.ignore):
            _refuse_if_it_tells_rows_apart(table, at, list(zip(moments, pairs, strict=True)))
    demands: dict[tuple[str, ...], list[tuple[int, int, Rate]]] = defaultdict(list)
    for moment, (source, target), rate in zip(moments, pairs, _rates(table, rates_at, units_at, reading), strict=True):
        demands[moment].append((source, target, rate))
    if not 0 < len(demands) * len(labels) ** 2 <= MAX_ENTRIES:
        raise InputError(f"it lists {len(demands)} matrices, and may list 1 to {MAX_ENTRIES // len(labels) ** 2:,}.")
    by_time = all(set(words(header[at])) & TIME_WORDS for at in series)
    order = _in_time_order(list(demands), [words(header[at]) for at in series]) if by_time else list(demands)
    return [matrix_of(demands[moment], len(labels)) for moment in order]


def _rate_column(table: Table, candidates: list[int]) -> int:
    header = table.header.cells
    candidates = [at for at in candidates if not UNIT_WORD.search(key(header[at]))]
    candidates = [at for at in candidates if not set(words(header[at])) & (LABEL_WORDS | TIME_WORDS | SERIES_WORDS)]
    named = [at for at in candidates if set(words(header[at])) & set(RATE_NAMES)]
    found = named or [at for at in candidates if unit_in_name(header[at], bits_per_second)] or candidates
    if len(found) != 1:
        choices = f", and has {', '.join(repr(header[at]) for at in found)}" if found else ""
        raise InputError(
            f"the header on line {table.header.line} should have one column of rates, such as demand{choices}. "
            "Name it so, and put others in env.ignore_columns."
        )
    if key(header[found[0]]).startswith(("capacity", "linkspeed")):
        raise InputError(f"its column {header[found[0]]!r} makes it a list of links. Give it as env.topology.")
    if key(header[found[0]]) in AMOUNTS and not table.unit(found[0], bits_per_second):
        raise InputError(f"{header[found[0]]!r} is an amount, and no rate. Say in what time, as in 'bytes per 5 min'.")
    return found[0]


def _nodes(table: Table, ends: tuple[int, int], labels: Labels) -> list[list[int]]:
    """Each row's source, and its target. Where no cell is a name, they may count the nodes from 0."""
    columns = [table.column(at) for at in ends]
    found = {cell: labels.find(cell) for cell in {*columns[0], *columns[1]}}
    if set(found.values()) == {None} and "0" in map(whole, found):
        places = Labels([str(at) for at in range(len(labels))])
        found = {cell: places.find(cell) for cell in found}
    nodes = {cell: node for cell, node in found.items() if node is not None}
    for row, *cells in zip(table.rows, *columns, strict=True):
        for cell in cells:
            if cell not in nodes:
                raise InputError(f"on line {row.line}, {labels.unknown(cell)}.")
    return [[nodes[cell] for cell in column] for column in columns]


def _rates(table: Table, at: int, units_at: int | None, reading: Reading) -> list[Rate]:
    unit = None if reading.literal else table.unit(at, bits_per_second)
    spellings = [""] * len(table.rows) if units_at is None or reading.literal else table.column(units_at)
    numbers, rates = table.numbers([at], reading.literal), []
    for row, cell, spelled in zip(table.rows, table.column(at), spellings, strict=True):
        try:
            is_blank = cell in NOTHING and (row.width > at or not table.delimiter)
            rates.append(Rate(0.0) if is_blank else _traffic(cell, numbers, spelled_unit(spelled) if spelled else unit))
        except InputError as error:
            raise InputError(f"line {row.line}: the rate {error}.") from None
    return rates


def _refuse_if_it_tells_rows_apart(table: Table, at: int, entries: list[tuple[object, object]]) -> None:
    """Rows for one pair add up, which is wrong if a column that we do not know puts them in different matrices."""
    name, seen = table.header.cells[at], dict[object, tuple[int, str]]()
    if set(words(name)) & LABEL_WORDS:
        return
    for row, entry, cell in zip(table.rows, entries, table.column(at), strict=True):
        line, other = seen.setdefault(entry, (row.line, cell))
        if other != cell:
            raise InputError(
                f"lines {line} and {row.line} are for the same pair, and differ in {name!r}. If that column tells "
                f"matrices apart, name it matrix. If the rates add up, set env.ignore_columns={key(name)}."
            )


def _in_time_order(moments: list[tuple[str, ...]], columns: list[list[str]]) -> list[tuple[str, ...]]:
    """Numbers, ISO dates and times of day are sorted, the coarsest column first. Others keep the file's order."""
    coarseness = ("year", "month", "week", "date", "day", "hour", "minute")
    ranks = [next((at for at, word in enumerate(coarseness) if word in names), len(coarseness)) for names in columns]
    significance = sorted(range(len(columns)), key=ranks.__getitem__)
    try:
        return sorted(moments, key=lambda moment: [_instant(moment[at]) for at in significance])
    except (ValueError, TypeError):
        return moments


def _instant(cell: str) -> object:
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return float(cell)
    if re.fullmatch(r"\d\d?(:\d\d){1,2}", cell):
        return [int(part) for part in cell.split(":")]
    return datetime.fromisoformat(cell)
