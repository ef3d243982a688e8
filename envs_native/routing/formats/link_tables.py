"""A network from an edge list or an adjacency matrix."""

import logging
import re
import unicodedata
from collections.abc import Hashable
from itertools import dropwhile, product

from envs_native.routing.formats import fields, link_costs, unread
from envs_native.routing.formats.listing import ListedLink, ListedNode, Listing, ReadOptions
from envs_native.routing.formats.rates import NOTHING, RATES, Rate, bits_per_second, is_rate, read_rate, spelled_unit
from envs_native.routing.topology import MAX_NODES
from envs_native.settings import InputError
from envs_native.tables.columns import Table, find_table, headed, is_ignored, unit_column, words
from envs_native.tables.labels import Labels, counts_up
from envs_native.tables.matrices import MatrixReader
from envs_native.tables.numbers import Numbers, is_number, whole
from envs_native.tables.rows import Row, Sheet
from envs_native.tables.units import unit_for_line, units_in_notes

NO_LINK = (*NOTHING, "0", "0.0", "-1")
PORT_WORDS = {"port", "interface", "intf", "iface", "if", "ifname", "ifindex"}
USUAL_HEADER = ["source", "target", "capacity"]

logger = logging.getLogger("jaxmarl_lab")


def read_links(sheet: Sheet, reading: ReadOptions) -> Listing:
    rows = [row for row in sheet.rows if not row.is_comment]
    if names := _labels_of_matrix(rows):
        return _from_matrix(sheet, names, reading)
    if table := _under_header(sheet):
        return _from_edges(table, reading)
    body = list(dropwhile(lambda row: len(row.filled) == 1, rows))  # less any title
    if names := _names_of_matrix(body):
        return _from_matrix(sheet, names, reading)
    return _from_edges(_without_header(sheet, body, reading), reading)


def _under_header(sheet: Sheet) -> Table | None:
    """None also where what looks like a header, such as `node1,node2`, is a link, whose ends others share."""
    table = find_table(sheet, lambda names: fields.end_columns(names) is not None, bits_per_second)
    if table is None or not (ends := fields.end_columns(table.header.cells)):
        return None
    if any(name.startswith(fields.CAPACITY_NAMES) for name in table.keys[2:]):
        return table
    nodes = {cell for at in ends for cell in table.column(at)}
    return None if any(table.header.cells[at] in nodes for at in ends) else table


def _without_header(sheet: Sheet, rows: list[Row], reading: ReadOptions) -> Table:
    if not rows:
        raise InputError("it lists no links: two nodes on each line, and perhaps a capacity.")
    rows = _below_titles(rows)
    margin = min(row.cells.index(row.filled[0]) for row in rows)
    rows = [row._replace(cells=row.cells[margin:]) for row in rows]
    first = rows[0]
    later_nodes = {cell for row in rows[1:] for cell in row.cells[:2]}
    if first.cells == ["0", "1", "2"] and not reading.literal:
        raise InputError(
            f"line {first.line} could be the header that pandas gives to unnamed columns, or a link from 0 to 1. "
            f"Begin the file with the header {sheet.delimiter.join(USUAL_HEADER)}, in its place or above it."
        )
    if first.cells == ["0", "1"] and sheet.delimiter == "," and "0" not in later_nodes:
        logger.warning("The topology's line 0,1 is read as a link. If it is a header, write source,target.")
    for row in rows:
        stands_apart = row is first and len(rows) > 2 and not later_nodes & set(row.cells[:2])
        if stands_apart or len(row.cells) > 3 or (len(row.cells) == 3 and not is_rate(row.cells[2])):
            raise InputError(
                f"line {row.line} is neither a row of a square matrix nor a link of this network: two nodes, and "
                "perhaps a capacity. A header should have source and target, and capacity if there are other columns."
            )
    table = headed(sheet._replace(rows=rows), Row(0, USUAL_HEADER, len(USUAL_HEADER)))
    notes = [row for row in sheet.rows if row.is_comment or row.line < first.line]
    return table._replace(notes=table.notes + notes)


def _below_titles(rows: list[Row]) -> list[Row]:
    """Above links with capacities, a title may hold the separator: it has another length, and names no node."""
    if len(rows[-1].filled) != len(USUAL_HEADER):
        return rows
    nodes = {cell for row in rows if len(row.filled) == len(USUAL_HEADER) for cell in row.filled[:2]}
    return list(dropwhile(lambda row: len(row.filled) != len(USUAL_HEADER) and not nodes & set(row.filled), rows))


def _from_edges(table: Table, reading: ReadOptions) -> Listing:
    header = table.header.cells
    ends = fields.end_columns(table.header.cells)
    assert ends is not None
    others = {name: at for at, name in enumerate(header) if name and at not in ends}
    if len(others) + 2 < len(table.header.filled):
        raise InputError(f"the header on line {table.header.line} has a name twice.")
    if not reading.literal:
        table.refuse_second_header("Give each network a file")
    capacity = fields.capacity_name(others, reading)
    pairs = [frozenset(pair) for pair in zip(*map(table.column, ends), strict=True)]
    for name, at in others.items():
        unread.refuse_in_links(name, table.column(at), pairs, reading, name == capacity)
    unknown = [
        name for name in others if not is_ignored(name, reading.ignore) and not link_costs.is_read(name, reading)
    ]
    if unknown and not capacity:
        raise InputError(
            f"the header on line {table.header.line} has no column capacity. Name {unknown[0]!r} so if it is that, or "
            "put it in env.ignore_columns."
        )
    unit = table.unit(others[capacity], RATES) if capacity and not reading.literal else None
    rates = _capacities(table, others[capacity], unit, reading) if capacity else [None] * len(table.rows)
    links = []
    for row, source, target, rate in zip(table.rows, *map(table.column, ends), rates, strict=True):
        if not source or not target or "#" in (source[0], target[0]):
            shown = " ".join(row.filled)[:60]
            raise InputError(f"line {row.line} ({shown!r}) should name two nodes, and neither may start with #.")
        links.append(ListedLink(whole(source), whole(target), rate))
    links = link_costs.with_costs(
        links, {name: table.column(at) for name, at in others.items()}, table.delimiter, reading
    )
    nodes = {end: ListedNode(str(end)) for link in links for end in link[:2]}
    _refuse_misspellings([node.name for node in nodes.values()])
    named = [at for name, at in others.items() if not is_ignored(name, reading.ignore) and not reading.literal]
    ports = [table.column(at) for at in named if _is_port(header[at])]
    if len(ports) == 2 and all(map(all, ports)):
        links = _cables(table.rows, links, ports if ends[0] < ends[1] else ports[::-1])
    return Listing(nodes, links, directed=True, unit=unit)


def _is_port(name: str) -> bool:
    ends = {"a", "b", "z", "end", "local", "remote", *(end for pair in fields.END_NAMES for end in pair)}
    return bool(PORT_WORDS & set(words(name))) and set(words(name)) <= {*PORT_WORDS, *ends, "name", "id", "index"}


def _cables(rows: list[Row], links: list[ListedLink], ports: list[list[str]]) -> list[ListedLink]:
    """Each in both directions. Ports tell a parallel link from the same one, seen from its other end."""
    listed: dict[tuple[Hashable, Hashable], ListedLink] = {}
    for row, link, here, there in zip(rows, links, *ports, strict=True):
        ends = (link.source, here), (link.target, there)
        if listed.get(ends, listed.get(ends[::-1], link)).capacity != link.capacity:
            raise InputError(f"line {row.line} has the ports of an earlier link, and another capacity. Keep one.")
        listed[ends] = link
    back = {ends[::-1]: link._replace(source=link.target, target=link.source) for ends, link in listed.items()}
    return list((back | listed).values())


def _capacities(table: Table, at: int, unit: float | None, reading: ReadOptions) -> list[Rate | None]:
    header = table.header.cells
    numbers = table.numbers([at], reading.literal)
    units_at = None if reading.literal else unit_column(header, (*fields.CAPACITY_NAMES, table.keys[at]))
    ignored = units_at is None or is_ignored(header[units_at], set(reading.ignore) - {"*"})
    spellings = [""] * len(table.rows) if units_at is None or ignored else table.column(units_at)
    rates: list[Rate | None] = []
    for row, cell, spelled in zip(table.rows, table.column(at), spellings, strict=True):
        try:
            rates.append(read_rate(cell, numbers, spelled_unit(spelled) if spelled else unit) if cell else None)
        except InputError as error:
            raise InputError(f"line {row.line}: the capacity {error}.") from None
    return rates


def _refuse_misspellings(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[\s.,]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
        if (other := seen.setdefault(plain, name)) != name:
            raise InputError(f"{other!r} and {name!r} differ only in letter case or punctuation. Are they one node?")


def _labels_of_matrix(rows: list[Row]) -> list[str] | None:
    """The nodes, if a header names the rows below it."""
    for at, header in enumerate(rows[:10]):
        labels = [row.filled[0] for row in rows[at + 1 :]]
        if labels and len(rows[at + 1].cells) == 1 and labels[0].casefold() not in map(str.casefold, header.cells):
            labels = labels[1:]  # the name that pandas gives to a pivot's rows
        columns = {cell.casefold() for cell in header.cells[-len(labels) :]}
        fits = len(labels) >= 3 and len(header.cells) > len(labels) == len(set(labels))
        if fits and columns == {label.casefold() for label in labels}:
            return labels
    return None


def _names_of_matrix(rows: list[Row]) -> list[str] | None:
    """The nodes, if these rows are a matrix with labels on one side or none."""
    body = [row.cells for row in rows if 2 * sum(map(is_rate, row.cells)) > len(row.filled)]
    width = max(map(len, body), default=0)
    if width > MAX_NODES + 1:
        raise InputError(f"it has {width} columns, and a topology may have {MAX_NODES} nodes.")
    if width < 3:
        return None
    header = rows[-1 - width].cells if len(rows) > width else []
    is_header = len(set(header)) == width and (counts_up(header) or not any(map(is_number, header)))
    if is_header and _is_hollow([row.cells for row in rows[-width:]]):
        return header
    if len(body) == len({cells[0] for cells in body}) == width - 1 >= 3:
        return [cells[0] for cells in body]
    is_square = len(body) == width and all(len(cells) >= width - 1 for cells in body)
    if is_square and (width > 3 or _is_hollow(body)):
        return [str(node) for node in range(width)]
    return None


def _is_hollow(matrix: list[list[str]]) -> bool:
    """Only by its empty diagonal does a matrix of three nodes differ from three links with capacities."""
    return len(matrix) > 3 or all(cells[at] in NO_LINK for at, cells in enumerate(matrix) if at < len(cells))


def _from_matrix(sheet: Sheet, names: list[str], reading: ReadOptions) -> Listing:
    """Entries are capacities, unless all are 0 or 1."""
    reader = MatrixReader(sheet, Labels(names), is_rate, ragged=True)
    block, *more = reader.read()
    if more:
        raise InputError(f"it holds {1 + len(more)} matrices, and should hold one.")
    stated = {} if reading.literal else units_in_notes(reader.notes, RATES)
    unit = unit_for_line(stated, min(block.lines))
    numbers = Numbers((cell for cells in block.cells for cell in cells), sheet.delimiter, reading.literal)
    links = []
    for row, column in product(range(len(names)), repeat=2):
        cell = block.cells[row][column]
        try:
            if row != column and cell not in NO_LINK and (rate := read_rate(cell, numbers, unit)).value:
                links.append(ListedLink(names[row], names[column], rate))
        except InputError as error:
            raise InputError(f"line {block.lines[row]}: the entry for {names[column]!r} {error}.") from None
    if all(link.capacity == Rate(1.0) for link in links):
        links = [link._replace(capacity=None) for link in links]
    nodes: dict[Hashable, ListedNode] = {name: ListedNode(name) for name in names}
    return Listing(nodes, links, directed=True, unit=unit)
