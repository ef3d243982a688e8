"""Traffic from a table: square matrices, or the long form with a row for each demand."""

import logging
import re
from bisect import bisect
from collections import defaultdict
from itertools import pairwise

from envs_native.routing.formats import fields, titles, unread
from envs_native.routing.formats.listing import ReadOptions
from envs_native.routing.formats.rates import (
    AMOUNT,
    NOTHING,
    RATES,
    Rate,
    TrafficMatrix,
    bits_per_second,
    is_rate,
    matrix_of,
    read_rate,
    spelled_unit,
)
from envs_native.routing.formats.unread import SERIES_WORDS, TIME_WORDS
from envs_native.settings import InputError
from envs_native.tables.columns import UNIT_WORD, Table, find_table, headed, is_ignored, key, unit_column, words
from envs_native.tables.labels import Labels
from envs_native.tables.matrices import MatrixCells, MatrixReader
from envs_native.tables.numbers import Numbers, is_number, whole
from envs_native.tables.rows import Row, Sheet
from envs_native.tables.times import Moment, by_calendar, in_time_order, is_dated, round_the_clock
from envs_native.tables.units import unit_for_line, unit_in_name, units_in_notes

MAX_ENTRIES = 50_000_000  # of the matrices that one long table makes
RATE_NAMES = ("demand", "traffic", "rate", "bitrate", "volume", "load", "throughput", "value", "bandwidth", "bw")
RATE_WORD = re.compile(rf"{AMOUNT.pattern}|(kilo|mega|giga|tera|[kmgt])?(bits?|[bp]ps)|per")
KIND_WORDS = {"flow", "class", "service", "protocol", "app", "application", "customer"}  # of demands that add up
LABEL_WORDS = {"id", "label", "name", "note", *KIND_WORDS}
DITTO = ("", '"', "''", "〃", "ditto")

Entry = tuple[Moment, tuple[int, int]]  # of a row in the long form

logger = logging.getLogger("jaxmarl_lab")


def read_matrices(sheet: Sheet, labels: Labels, reading: ReadOptions) -> list[TrafficMatrix]:
    def names_the_ends(names: list[str]) -> bool:
        return fields.end_columns(names) is not None and labels.order(names[-len(labels) :]) is None

    if table := find_table(sheet, names_the_ends, bits_per_second):
        return _from_long_form(table, labels, reading)
    rows = [row for row in sheet.rows if not row.is_comment]
    if rows and all(_is_demand(row, labels) for row in rows):
        return _from_long_form(headed(sheet, Row(0, ["source", "target", "demand"], 3)), labels, reading)
    reader = MatrixReader(sheet, labels, is_rate)
    blocks = reader.read(reading.literal)
    stated = {} if reading.literal else units_in_notes(reader.notes, RATES)
    if not reading.literal:
        titles.refuse_other_titles(blocks, reader.notes)
        blocks = _by_stamp(titles.by_source(blocks, reader.notes))
    entries = (cell for block in blocks for cells in block.cells for cell in cells)
    numbers = Numbers(entries, sheet.delimiter, reading.literal)
    _warn_of_triangle(blocks[0])
    return [from_cells(block, labels, numbers, unit_for_line(stated, min(block.lines))) for block in blocks]


def from_cells(block: MatrixCells, labels: Labels, numbers: Numbers, unit: float | None = None) -> TrafficMatrix:
    """An empty cell is no traffic, and the diagonal is not read."""
    size = len(labels)
    entries = [cell or "0" for cells in block.cells for cell in cells]
    entries[:: size + 1] = ["0"] * size
    if (plain := numbers.read_plain(entries)) is not None:
        return TrafficMatrix(
            plain.reshape(size, size) * (unit or 1.0), frozenset([unit] if unit and plain.any() else [])
        )
    demands = []
    for source, cells in enumerate(block.cells):
        for target, cell in enumerate(cells):
            try:
                if source != target and cell not in NOTHING:
                    demands.append((source, target, _traffic(cell, numbers, unit)))
            except InputError as error:
                line = f"line {block.lines[source]}: " if block.lines[source] else ""
                pair = f"from {labels.names[source]!r} to {labels.names[target]!r}"
                raise InputError(f"{line}the rate {pair} {error}.") from None
    return matrix_of(demands, len(labels))


def _by_stamp(blocks: list[MatrixCells]) -> list[MatrixCells]:
    moments: list[Moment] = list(dict.fromkeys((block.stamp,) for block in blocks))
    order = by_calendar(moments, [["time"]])
    if order or all(is_dated(block.stamp) for block in blocks):
        places = {moment: at for at, moment in enumerate(order or in_time_order(moments, [["time"]]))}
        return sorted(blocks, key=lambda block: places[block.stamp,])
    is_reversed = len(moments) == len(blocks) and round_the_clock(moments, [["time"]]) not in (None, moments)
    return blocks[::-1] if is_reversed else blocks


def _traffic(cell: str, numbers: Numbers, unit: float | None) -> Rate:
    rate = read_rate(cell, numbers, unit)
    if rate.value < 0:
        raise InputError(f"is {rate.value:g}, and cannot be negative")
    return rate


def _warn_of_triangle(block: MatrixCells) -> None:
    below = [cell for at, cells in enumerate(block.cells) for cell in cells[:at]]
    above = [cell for at, cells in enumerate(block.cells) for cell in cells[at + 1 :]]
    if not any(below) or not any(above):
        logger.warning("Half of the traffic matrix is empty, so its traffic flows one way only.")


def _is_demand(row: Row, labels: Labels) -> bool:
    """With no header, only names tell a list of demands from a matrix."""
    return len(row.cells) == 3 and all(labels.find(cell) is not None and not is_number(cell) for cell in row.cells[:2])


def _from_long_form(table: Table, labels: Labels, reading: ReadOptions) -> list[TrafficMatrix]:
    header = table.header.cells
    ends = fields.end_columns(table.header.cells)
    assert ends is not None
    ignore = set(reading.ignore) - {"*"}
    others = [at for at, name in enumerate(header) if name and at not in ends and not is_ignored(name, ignore)]
    rates_at = _rate_column(table, others, reading.literal)
    units_at = unit_column(
        [name * (at in others) for at, name in enumerate(header)], (*RATE_NAMES, table.keys[rates_at])
    )
    others = [at for at in others if at not in (rates_at, units_at)]
    series = [at for at in others if set(words(header[at])) & (TIME_WORDS | SERIES_WORDS)]
    columns = [table.column(at) if reading.literal else _filled_down(table, at) for at in series]
    moments: list[Moment] = list(zip(*columns, strict=True)) if series else [()] * len(table.rows)
    pairs = list(zip(*_nodes(table, ends, labels), strict=True))
    entries = list(zip(moments, pairs, strict=True))
    for at in others:
        unread.refuse_in_demands(header[at], table.column(at), reading)
        if at not in series and not is_ignored(header[at], reading.ignore) and not _adds_up(table, at, reading.literal):
            _refuse_if_it_tells_rows_apart(table, at, entries)
    if not reading.literal:
        _refuse_joined_lists(table, entries)
        _refuse_false_series([header[at] for at in series], entries)
    demands: dict[Moment, list[tuple[int, int, Rate]]] = defaultdict(list)
    for moment, (source, target), rate in zip(moments, pairs, _rates(table, rates_at, units_at, reading), strict=True):
        demands[moment].append((source, target, rate))
    if not 0 < len(demands) * len(labels) ** 2 <= MAX_ENTRIES:
        raise InputError(f"it lists {len(demands)} matrices, and may list 1 to {MAX_ENTRIES // len(labels) ** 2:,}.")
    order = list(demands)
    names = [words(header[at]) for at in series]
    if all(TIME_WORDS.intersection(name) for name in names):
        known = None if reading.literal else by_calendar(order, names) or round_the_clock(order, names)
        order = known or in_time_order(order, names)
    return [matrix_of(demands[moment], len(labels)) for moment in order]


def _rate_column(table: Table, candidates: list[int], literal: bool) -> int:
    header = table.header.cells
    candidates = [at for at in candidates if not UNIT_WORD.search(key(header[at]))]
    candidates = [at for at in candidates if not _is_label(header[at], literal)]
    named = [at for at in candidates if set(words(header[at])) & set(RATE_NAMES)]
    found = named or [at for at in candidates if unit_in_name(header[at], RATES)] or candidates
    if len(found) != 1:
        choices = f", and has {', '.join(repr(header[at]) for at in found)}" if found else ""
        raise InputError(
            f"the header on line {table.header.line} should have one column of rates, such as demand{choices}. "
            "Name it so, and put others in env.ignore_columns."
        )
    if key(header[found[0]]).startswith(("capacity", "linkspeed")):
        raise InputError(f"its column {header[found[0]]!r} makes it a list of links. Give it as env.topology.")
    if not literal and any(map(AMOUNT.fullmatch, words(header[found[0]]))) and not _unit(table, found[0]):
        raise InputError(f"{header[found[0]]!r} is an amount, and no rate. Say in what time, as in 'bytes per 5 min'.")
    return found[0]


def _is_label(name: str, literal: bool) -> bool:
    """`hour` and `flow` tell rows apart, but `Mbit per hour` and `flow (Mbps)` are rates."""
    is_measured = not literal and any(map(RATE_WORD.fullmatch, [*words(name), *re.findall("[a-z]+", name.lower())]))
    return not is_measured and bool(set(words(name)) & (LABEL_WORDS | TIME_WORDS | SERIES_WORDS))


def _unit(table: Table, at: int) -> float | None:
    """`traffic_gb` is an amount, whose time only a title can give."""
    name = table.header.cells[at]
    is_amount = name[-1].isalpha() and any(map(AMOUNT.fullmatch, words(name)[-1:])) and "in" not in words(name)
    return table.titled_unit(at, RATES) if is_amount else table.unit(at, RATES)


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


def _rates(table: Table, at: int, units_at: int | None, reading: ReadOptions) -> list[Rate]:
    unit = None if reading.literal else _unit(table, at)
    spellings = [""] * len(table.rows) if units_at is None or reading.literal else table.column(units_at)
    numbers = table.numbers([at], reading.literal)
    if not any(spellings) and (plain := numbers.read_plain(table.column(at))) is not None:
        return [Rate(value, unit) for value in plain.tolist()]
    rates = []
    for row, cell, spelled in zip(table.rows, table.column(at), spellings, strict=True):
        try:
            is_blank = cell in NOTHING and (row.width > at or not table.delimiter)
            rates.append(Rate(0.0) if is_blank else _traffic(cell, numbers, spelled_unit(spelled) if spelled else unit))
        except InputError as error:
            raise InputError(f"line {row.line}: the rate {error}.") from None
    return rates


def _filled_down(table: Table, at: int) -> list[str]:
    """A merged cell is saved in its first row only."""
    cells = table.column(at)
    for place in range(1, len(cells)):
        if cells[place] in DITTO:
            cells[place] = cells[place - 1]
    if any(cells) and not cells[0]:
        raise InputError(f"line {table.rows[0].line} has no {table.header.cells[at]!r}, and others have. Give it one.")
    return cells


def _adds_up(table: Table, at: int, literal: bool) -> bool:
    """The column names kinds of traffic, or numbers the rows."""
    named = set(words(table.header.cells[at]))
    cells = table.column(at)
    is_serial = len(set(cells)) == len(cells) and all(re.search(r"\d", cell) for cell in cells)
    return bool(named & (LABEL_WORDS if literal or is_serial else KIND_WORDS))


def _refuse_if_it_tells_rows_apart(table: Table, at: int, entries: list[Entry]) -> None:
    """Rows for one pair add up, which is wrong if a column that we do not know puts them in different matrices."""
    if found := unread.told_apart(entries, table.column(at)):
        name = table.header.cells[at]
        first, second = (table.rows[place].line for place in found)
        raise InputError(
            f"lines {first} and {second} are for the same pair, and differ in {name!r}. If that column tells "
            f"matrices apart, name it matrix. If the rates add up, set env.ignore_columns={key(name)}."
        )


def _refuse_joined_lists(table: Table, entries: list[Entry]) -> None:
    """Refuse rows for the same pair that a header or a comment separates, since they may not add up."""
    remedy = "Give each matrix a file, or its name in a column matrix"
    if len({moment for moment, _ in entries}) == 1:
        table.refuse_second_header(remedy)
    breaks = sorted([*table.repeats, *(note.line for note in table.notes)])
    if found := unread.told_apart(entries, [bisect(breaks, row.line) for row in table.rows]):
        first, second = (table.rows[place].line for place in found)
        raise InputError(
            f"lines {first} and {second} are for the same pair, and line {breaks[bisect(breaks, first)]} parts them. "
            f"{remedy}, or remove that line if the rates add up."
        )


def _refuse_false_series(names: list[str], entries: list[Entry]) -> None:
    """Successive matrices have pairs in common. If none has, the times are those of single demands."""
    pairs: dict[Moment, set[tuple[int, int]]] = defaultdict(set)
    for moment, pair in entries:
        pairs[moment].add(pair)
    is_declared = "matrix" in map(key, names)
    if len(pairs) > 1 and not is_declared and not any(one & other for one, other in pairwise(pairs.values())):
        raise InputError(
            f"{' and '.join(map(repr, names))} would split it into {len(pairs)} matrices, and none has a pair of the "
            f"one before. If it is one matrix, set 'env.ignore_columns=[{','.join(map(key, names))}]'. If not, tell "
            "the matrices apart by a column named matrix."
        )
