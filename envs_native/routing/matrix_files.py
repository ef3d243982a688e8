"""A user's traffic matrices and next-hop tables."""

import logging
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from envs_native.routing.grids import Grid, Nodes, read_grids, whole
from envs_native.routing.topology import Topology
from envs_native.settings import InputError, read_text
from envs_native.sheets import number

MAX_BYTES = 50_000_000  # of one file, and of all in a folder
MAX_FILES = 100_000
TEXT, ARRAYS = (".txt", ".csv", ".tsv"), (".npy", ".npz")

logger = logging.getLogger("jaxmarl_lab")


def read_traffic(path: Path, topology: Topology) -> tuple[np.ndarray, list[str]]:
    """The matrices [count, N, N] of a file, or of a folder's files in natural order, and a name for each."""
    return _read_all(path, topology, _rates, TEXT + ARRAYS)


def read_tables(path: Path, topology: Topology) -> np.ndarray:
    """Likewise next-hop tables. An entry is a node's name, or else its number."""
    return _read_all(path, topology, _next_hops, TEXT)[0]


def read_rates(mode: str, text: str, topology: Topology) -> np.ndarray:
    """[1, N, N] from what follows STAT: or STATEQ:."""
    size = topology.size
    cells = [text] * size**2 if mode == "STATEQ" else [cell.strip() for cell in text.rstrip(", ").split(",")]
    if len(cells) != size**2:
        raise InputError(f"env.traffic=STAT: has {len(cells)} values. With {size} nodes, {size**2} are due.")
    try:
        return _rates(Grid([cells[at : at + size] for at in range(0, size**2, size)], [0] * size), topology)[None]
    except InputError as error:
        raise InputError(f"env.traffic={mode}: {error}") from None


def _read_all(
    path: Path, topology: Topology, convert: Callable[[Grid, Topology], np.ndarray], suffixes: tuple[str, ...]
) -> tuple[np.ndarray, list[str]]:
    matrices, names, nodes = list[np.ndarray](), list[str](), Nodes(topology.names)
    files = list_files(path, suffixes)
    if path.is_dir() and (others := sorted(file.name for file in {*path.iterdir()} - {*files} if file.name[0] != ".")):
        logger.warning("In %s only %s files are read, and not %s.", path, ", ".join(suffixes), ", ".join(others[:5]))
    for file in files:
        text = None if file.suffix.lower() in set(ARRAYS) & set(suffixes) else read_text(file, MAX_BYTES)
        try:
            if text is None:
                found = list(_arrays(file, topology))
            else:
                found = [convert(grid, topology) for grid in read_grids(text, nodes)]
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        matrices += found
        names += [f"{file.name} #{at + 1}" for at in range(len(found))] if len(found) > 1 else [file.name]
    return np.stack(matrices), names


def list_files(path: Path, suffixes: tuple[str, ...] = TEXT + ARRAYS) -> list[Path]:
    """The file at `path`, or those in it that are read."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if not path.is_dir():
        return [path]
    try:
        shown = [file for file in path.iterdir() if not file.name.startswith((".", "~$"))]
        files = [file for file in shown if file.suffix.lower() in suffixes and file.is_file()]
        if len(files) > MAX_FILES or sum(file.stat().st_size for file in files) > MAX_BYTES:
            raise InputError(f"{path}: a folder may hold {MAX_FILES:,} matrix files, of {MAX_BYTES / 1e6:g} MB in all.")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if not files:
        raise InputError(f"{path}: the folder holds no file that ends in {', '.join(suffixes)}.")
    return sorted(files, key=lambda file: (_natural(file.name), file.name))


def _natural(name: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def _rates(grid: Grid, topology: Topology) -> np.ndarray:
    matrix = np.zeros(topology.arc.shape)
    for row, column in zip(*(index.tolist() for index in topology.pairs), strict=True):
        try:
            matrix[row, column] = value = number(grid.cells[row][column], grid.mark)
            if value < 0:
                raise InputError(f"is {value:g}, and cannot be negative")
        except InputError as error:
            raise InputError(f"{_place(grid, topology, row, column, 'rate')} {error}.") from None
    return matrix


def _next_hops(grid: Grid, topology: Topology) -> np.ndarray:
    table, nodes = np.full(topology.arc.shape, -1), Nodes(topology.names)
    pairs = list(zip(*topology.pairs, strict=True))
    by_number = any(whole(grid.cells[row][column]) == "0" for row, column in pairs) and nodes.find("0") is None
    for row, column in pairs:
        cell = whole(grid.cells[row][column])
        node = int(cell) if by_number and re.fullmatch(r"\d{1,3}", cell) else nodes.find(cell)
        if node is None or node >= topology.size or topology.arc[row, node] < 0:
            place = _place(grid, topology, row, column, "next hop")
            raise InputError(f"{place} is {cell[:40]!r}, which is no neighbour of {topology.names[row]!r}.")
        table[row, column] = node
    return table


def _place(grid: Grid, topology: Topology, row: int, column: int, what: str) -> str:
    line = f"line {grid.lines[row]}: " if grid.lines[row] else ""
    return f"{line}the {what} from {topology.names[row]!r} to {topology.names[column]!r}"


def _arrays(file: Path, topology: Topology) -> np.ndarray:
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
    if matrices.shape[1:] != topology.arc.shape or not len(matrices):
        raise InputError(f"its array has shape {loaded.shape}, and the topology has {topology.size} nodes.")
    matrices[:, np.eye(topology.size, dtype=bool)] = 0
    for at, row, column in np.argwhere(~(matrices >= 0) | np.isinf(matrices))[:1]:
        raise InputError(
            f"in matrix {at + 1}, the rate from {topology.names[row]!r} to {topology.names[column]!r} is "
            f"{matrices[at, row, column]:g}, and should be finite and not negative."
        )
    return matrices
