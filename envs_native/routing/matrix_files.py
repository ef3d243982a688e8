"""A user's traffic matrices and next-hop tables, from a file or a folder."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.routing.formats import repetita, sndlib, titles
from envs_native.routing.formats.listing import LoadedNetwork, ReadOptions
from envs_native.routing.formats.rates import Rate, TrafficMatrix, matrix_of
from envs_native.routing.formats.traffic_tables import from_cells, read_matrices
from envs_native.routing.topology import Topology
from envs_native.settings import InputError, read_text
from envs_native.tables.labels import Labels
from envs_native.tables.matrices import MatrixCells, MatrixReader
from envs_native.tables.numbers import Numbers, is_number, whole
from envs_native.tables.rows import Sheet, error_context, is_auxiliary, is_named, is_workbook, read_workbook, split_text

MAX_BYTES = 2_000_000_000  # of one file, and of all in a folder: a year of five-minute matrices for 30 nodes
MAX_FILES = 200_000
AND = " + "  # between the next hops of one entry
ARRAYS = (".npy", ".npz")
# A folder's files of the first kind that it has. So a workbook is not read beside the CSV files saved from it.
KINDS = ((".txt", ".csv", ".tsv", *ARRAYS), (".demands",), (".xml",), (".xlsx",))
LINK_SHEETS = ("links", "edges", "topology", "network", "capacity", "capacities")
OTHER_SHEETS = ("links", "edges", "topology", "capacity", "capacities", "nodes")

logger = logging.getLogger("jaxmarl_lab")


class Series(NamedTuple):
    matrices: np.ndarray  # [count, N, N] in bit/s, or as they are written if there are no units
    names: list[str]
    units: frozenset[float] = frozenset()  # that they were written in


def read_traffic(path: Path, network: LoadedNetwork, ignore: Sequence[str] = (), literal: Sequence[str] = ()) -> Series:
    """The matrices of a file, or of a folder's files in natural order. `literal` holds patterns of file names."""
    matrices = list[TrafficMatrix]()
    names = list[str]()
    for file in _files_to_read(path):
        with error_context(file):
            found = _for_kept_nodes(file, network, ReadOptions(ignore=ignore, literal=any(map(file.match, literal))))
        matrices += found
        names += [f"{file.name} #{at + 1}" for at in range(len(found))] if len(found) > 1 else [file.name]
    units = frozenset[float]().union(*(matrix.units for matrix in matrices))
    for name, matrix in zip(names, matrices, strict=True):
        if units and not matrix.units and matrix.rates.any():
            raise InputError(f"{path}: {name} states no unit, and other matrices do. Give it one.")
    return Series(np.stack([matrix.rates for matrix in matrices]), names, units)


def read_rates(mode: str, text: str, topology: Topology) -> Series:
    """One matrix, from what follows STAT: or STATEQ:."""
    size = topology.size
    cells = [text] * size**2 if mode == "STATEQ" else [cell.strip() for cell in text.rstrip(", ").split(",")]
    if len(cells) != size**2:
        raise InputError(f"env.traffic=STAT: has {len(cells)} values. With {size} nodes, {size**2} are expected.")
    block = MatrixCells([cells[at : at + size] for at in range(0, size**2, size)], [0] * size)
    with error_context(f"env.traffic={mode}"):
        matrix = from_cells(block, Labels(topology.names), Numbers([], literal="," not in text or mode == "STAT"))
    return Series(matrix.rates[None], [mode], matrix.units)


def read_next_hops(path: Path, topology: Topology) -> np.ndarray:
    """[count, arcs, N] whether each arc is a next hop for each destination. Entries are names, or else numbers."""
    labels = Labels(topology.names)

    def is_entry(cell: str) -> bool:
        return all(is_number(hop) or labels.find(hop) is not None for hop in _hops(cell, labels))

    tables = []
    for file in _files_to_read(path):
        with error_context(file):
            for sheet in _matrix_sheets(file) if is_workbook(file) else [split_text(read_text(file, MAX_BYTES))]:
                tables += [
                    _next_hops(block, labels, topology) for block in MatrixReader(sheet, labels, is_entry).read()
                ]
    return np.stack(tables)


def read_tables(path: Path, topology: Topology) -> np.ndarray:
    """[count, N, N] tables of single next hops."""
    is_next_hop = read_next_hops(path, topology)
    if (is_next_hop.sum((1, 2)) > len(topology.pairs[0])).any():
        raise InputError(f"{path} has entries with several next hops, which need env.problem=operator.")
    tables = np.full((len(is_next_hop), *topology.arc.shape), -1)
    at, arc, goal = np.nonzero(is_next_hop)
    tables[at, topology.tail[arc], goal] = topology.head[arc]
    return tables


def list_files(path: Path) -> list[Path]:
    """The file at `path`, or those in it that are read."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if not path.is_dir():
        return [path]
    try:
        shown = [file for file in path.iterdir() if not file.name.startswith((".", "~$")) and file.is_file()]
        by_kind = ([file for file in shown if file.suffix.lower() in kind] for kind in KINDS)
        files = next(filter(None, by_kind), [])
        if len(files) > MAX_FILES or sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise InputError(f"{path}: a folder may hold {MAX_FILES:,} matrix files, of {MAX_BYTES / 1e6:g} MB in all.")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not files:
        suffixes = ", ".join(suffix for kind in KINDS for suffix in kind)
        raise InputError(f"{path}: the folder holds no file that ends in {suffixes}.")
    return sorted(files, key=lambda file: (_natural(file.name), file.name))


def _natural(name: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def _files_to_read(path: Path) -> list[Path]:
    files = list_files(path)
    if path.is_dir() and (others := sorted(file.name for file in {*path.iterdir()} - {*files} if file.name[0] != ".")):
        suffixes = ", ".join(sorted({file.suffix.lower() for file in files}))
        logger.warning("In %s the %s files are read, and not %s.", path, suffixes, ", ".join(others[:5]))
    return files


def _for_kept_nodes(file: Path, network: LoadedNetwork, reading: ReadOptions) -> list[TrafficMatrix]:
    """Where only the topology's largest component is kept, the file may be for that or for all its nodes."""
    names = network.topology.names
    try:
        found = _matrices(file, Labels(network.listed), reading)
    except InputError:
        if names == network.listed:
            raise
        return _matrices(file, Labels(names), reading)
    kept = [network.listed.index(name) for name in names]
    return [matrix._replace(rates=matrix.rates[np.ix_(kept, kept)]) for matrix in found]


def _matrices(file: Path, labels: Labels, reading: ReadOptions) -> list[TrafficMatrix]:
    if file.suffix.lower() in ARRAYS:
        return [TrafficMatrix(rates) for rates in _arrays(file, labels)]
    if is_workbook(file):
        matrices = []
        sheets = _matrix_sheets(file)
        for sheet in sheets:
            if len(sheets) > 1 and not reading.literal:
                titles.refuse_other_title(sheet.name)
            with error_context(f"sheet {sheet.name!r}"):
                matrices += read_matrices(sheet, labels, reading)
        return matrices
    text = read_text(file, MAX_BYTES)
    if instance := sndlib.parse(text):
        return [_sndlib_demands(instance, labels)]
    if section := repetita.first_section(text):
        if section != "DEMANDS":
            raise InputError("this holds REPETITA's graph. Give it as env.topology, and a .demands as env.traffic.")
        return [repetita.read_demands(text, len(labels))]
    return read_matrices(split_text(text), labels, reading)


def _matrix_sheets(file: Path) -> list[Sheet]:
    sheets = read_workbook(file, MAX_BYTES)
    others = [sheet for sheet in sheets if is_named(sheet, OTHER_SHEETS) or is_auxiliary(sheet, ["network"])]
    return [sheet for sheet in sheets if is_named(sheet, ["traffic"]) or sheet not in others] or sheets


def _sndlib_demands(instance: sndlib.SndlibFile, labels: Labels) -> TrafficMatrix:
    demands = []
    for *ends, value in instance.demands:
        source, target = (labels.find(str(end)) for end in ends)
        if source is None or target is None:
            raise InputError(f"among its demands, {labels.unknown(str(ends[source is not None]))}.")
        if not 0 <= value < np.inf:
            raise InputError(f"the demand from {ends[0]!r} to {ends[1]!r} is {value:g}, and cannot be negative.")
        demands.append((source, target, Rate(value, instance.unit)))
    return matrix_of(demands, len(labels))


def _hops(cell: str, labels: Labels) -> list[str]:
    return [whole(hop) for hop in (cell.split(AND) if labels.find(cell) is None else [cell])]


def _next_hops(block: MatrixCells, labels: Labels, topology: Topology) -> np.ndarray:
    table = np.zeros((len(topology.tail), topology.size), bool)
    names = topology.names
    entries = {
        (row, column): _hops(block.cells[row][column], labels) for row, column in zip(*topology.pairs, strict=True)
    }
    by_number = any("0" in hops for hops in entries.values()) and labels.find("0") is None
    for (row, column), hops in entries.items():
        for hop in hops:
            node = int(hop) if by_number and re.fullmatch(r"\d{1,4}", hop) else labels.find(hop)
            if node is None or node >= topology.size or topology.arc[row, node] < 0:
                raise InputError(
                    f"line {block.lines[row]}: the next hop from {names[row]!r} to {names[column]!r} is {hop[:40]!r}, "
                    f"which is no neighbour of {names[row]!r}."
                )
            table[topology.arc[row, node], column] = True
    return table


def _arrays(file: Path, labels: Labels) -> np.ndarray:
    try:
        size = file.stat().st_size
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES / 1e6:g} MB.")
        loaded = np.load(file, mmap_mode="r")
        if not isinstance(loaded, np.ndarray):
            with loaded as arrays:
                loaded = arrays[arrays.files[0] if len(arrays.files) == 1 else "traffic"]
        matrices = np.array(loaded, float, ndmin=3)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, EOFError, MemoryError, zipfile.BadZipFile):
        raise InputError("it should hold one numpy array of numbers, or one named traffic.") from None
    if matrices.shape[1:] != (len(labels), len(labels)) or not len(matrices):
        raise InputError(f"its array has shape {loaded.shape}, and the topology has {len(labels)} nodes.")
    matrices[:, np.eye(len(labels), dtype=bool)] = 0
    for at, row, column in np.argwhere(~(matrices >= 0) | np.isinf(matrices))[:1]:
        raise InputError(
            f"in matrix {at + 1}, the rate from {labels.names[row]!r} to {labels.names[column]!r} is "
            f"{matrices[at, row, column]:g}, and should be finite and not negative."
        )
    return matrices
