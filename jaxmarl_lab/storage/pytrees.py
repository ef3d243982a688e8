"""Named pytrees in one Orbax checkpoint. Only this file knows Orbax.

Each leaf is one array over all seeds, under its path in the tree and with no device layout. A host writes and reads
only its own rows of it, so a checkpoint opens on any kind or number of devices and hosts.
"""

import asyncio
import logging
import math
import tempfile
import zlib
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as orbax
import tensorstore

from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.storage import migrations
from jaxmarl_lab.storage.migrations import Arrays
from jaxmarl_lab.trees import PyTree, from_host, named_leaves, size_in_bytes, take, to_host

CHECKSUMS = "__checksums__"  # an array beside the leaves, with one for each seed
CHUNK_BYTES = 2**25  # of a stored array, which are compressed and read as one
PIECE_BYTES = 2**28  # written, or read back, at once; TensorStore holds about twice that meanwhile

Notes = dict[str, Any]
"""JSON."""


class Share(NamedTuple):
    """The `rows` of a run's `seeds` that one of its `hosts` writes or reads."""

    rows: range
    seeds: int
    hosts: int = 1

    @property
    def is_primary(self) -> bool:
        """Whether this is the host that makes, names and deletes folders."""
        return self.hosts == 1 or jax.process_index() == 0


class Damaged(Exception):
    """The checkpoint cannot be read, or is not what was written."""


class Misfit(Exception):
    """The checkpoint is sound, and holds other arrays than were asked for."""


def save(path: Path, trees: Mapping[str, PyTree], notes: Notes, share: Share | None = None) -> None:
    """Write `trees` and the JSON `notes`. They get the name `path` only once they have been read back.

    With a `share`, the trees hold its rows alone, and every host must call this.
    """
    seeds = share.seeds if share else len(jax.tree.leaves(trees)[0])
    share = share or Share(range(seeds), seeds)
    parts = {name: jax.tree.map(to_host, _storable(_named_leaves(tree))) for name, tree in trees.items()}
    items = {name: orbax.args.PyTreeSave({**part, CHECKSUMS: _checksums(part)}) for name, part in parts.items()}
    draft = path.with_name(f"{path.name}.new-tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _opened(draft, share.rows, share) as (checkpointer, place):
            notes = {**notes, "format": FORMAT, "seeds": seeds}
            checkpointer.save(place, orbax.args.Composite(**items), custom_metadata=notes)
        list(path.parent.iterdir())  # so that NFS forgets having looked for the draft in vain
        for name, part in parts.items():
            for piece in _pieces(len(share.rows), size_in_bytes(part)):
                _read(draft, [name], share.rows[piece])
        orbax.utils.sync_global_processes("read_back", processes=_writers(share))
    except Damaged as error:
        raise OSError(f"a checkpoint that was just written does not open ({error})") from error
    except Exception as error:  # TensorStore reports a full disk as a ValueError
        raise OSError(_cause(error)) from error
    if share.is_primary:
        draft.rename(path)


def load(path: Path, templates: Mapping[str, PyTree], share: Share | None = None) -> tuple[dict[str, PyTree], Notes]:
    """Read only the trees named in `templates`, built like them, and the notes. Of all seeds, or of a `share`."""
    stored_seeds = read_notes(path).get("seeds") if share else None
    by_rows = share and stored_seeds == share.seeds  # an earlier checkpoint has one checksum for all seeds
    parts, notes = _read(path, templates, share.rows if share and by_rows else None)
    trees = {name: rebuild(like, parts[name], notes.get("format", 1)) for name, like in templates.items()}
    if share and not by_rows:
        if (found := len(jax.tree.leaves(trees)[0])) != share.seeds:
            raise Misfit(f"it has {found} seeds")
        trees = take(trees, np.array(share.rows, int)) if len(share.rows) < found else trees
    return trees, notes


def read_notes(path: Path) -> Notes:
    return _read(path, [])[1]


def _read(path: Path, names: Iterable[str], rows: range | None = None) -> tuple[dict[str, Arrays], Notes]:
    """The arrays of these trees, checked against their checksums, and the notes."""
    try:
        with _opened(path, rows) as (checkpointer, place):
            notes = dict(checkpointer.metadata(place).custom_metadata)
            # One at a time: a fault in one part would leave the reading of the others dangling.
            parts = {
                name: checkpointer.restore(place, orbax.args.Composite(**{name: orbax.args.PyTreeRestore()}))[name]
                for name in names
            }
        if "checksums" in notes:
            sound = all(_checksum(arrays) == notes["checksums"][name] for name, arrays in parts.items())
        else:
            sound = all(np.array_equal(arrays.pop(CHECKSUMS), _checksums(arrays)) for arrays in parts.values())
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise Damaged(_cause(error)) from error
    if not sound:
        raise Damaged("its content does not match its checksum")
    return parts, notes


def _pieces(rows: int, size: int, unit: int = 1) -> list[slice]:
    """Of `rows` that have `size` bytes in all, each a multiple of `unit`."""
    stride = unit * max(1, PIECE_BYTES * rows // (size * unit or 1))
    return [slice(first, min(first + stride, rows)) for first in range(0, rows, stride)]


def _storable(leaves: Mapping[str, PyTree]) -> dict[str, PyTree]:
    """Orbax cannot store an empty array."""
    return {name: leaf for name, leaf in leaves.items() if math.prod(leaf.shape[1:])}


def _named_leaves(tree: PyTree) -> dict[str, PyTree]:
    return {name.replace("/", "."): leaf for name, leaf in named_leaves(tree, ".").items()}


def rebuild(template: PyTree, arrays: Arrays, run_format: int) -> PyTree:
    """A tree like `template`, from arrays under their dotted paths."""
    leaves = _named_leaves(template)
    wanted = _storable(leaves)
    if run_format < FORMAT:
        arrays = migrations.upgraded(arrays, wanted, run_format)
    if extra := arrays.keys() - wanted.keys():
        raise Misfit(f"it has {min(extra)}, which is not needed")

    def stored(name: str, like: PyTree) -> PyTree:
        if name not in arrays:
            raise Misfit(f"it has no {name}")
        leaf = from_host(arrays[name], like)
        if leaf.shape[1:] != like.shape[1:]:
            raise Misfit(f"its {name} has shape {leaf.shape[1:]}, and {like.shape[1:]} is needed")
        return leaf

    seeds = max(map(len, arrays.values()), default=0)
    found = [
        stored(name, like) if name in wanted else np.zeros((seeds, *like.shape[1:]), like.dtype)
        for name, like in leaves.items()
    ]
    return jax.tree.unflatten(jax.tree.structure(template), found)


def _checksums(arrays: Arrays) -> np.ndarray:
    rows = range(max(map(len, arrays.values())))
    with ThreadPoolExecutor() as pool:
        return np.array(list(pool.map(lambda row: _checksum(take(arrays, slice(row, row + 1))), rows)), np.uint32)


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(np.ascontiguousarray(arrays[name]).view(np.uint8).data, zlib.crc32(name.encode(), value))
    return value


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    text = " ".join(str(error).split())
    for known in ("No space left on device", "Disk quota exceeded", "File too large", "Permission denied"):
        if known in text:
            return known
    return f"{type(error).__name__}: {text[:120]}"


class _RowsHandler(orbax.type_handlers.NumpyHandler):
    """Writes or reads `rows` of each global array. Orbax's own handler needs a `jax.Array`, whose shards must be of
    one size, and the hosts' shares of a run's seeds are not.

    It sees every array through. Orbax would give up at the first fault, and the rest would each print a traceback.
    """

    def __init__(self, rows: range | None, share: Share | None) -> None:
        super().__init__()
        self._rows = slice(None) if rows is None else slice(rows.start, rows.stop)
        self._share = share
        self.faults: list[BaseException] = []

    async def serialize(self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None) -> list[Any]:
        await self._each(map(self._write, values, infos))
        return []

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[np.ndarray]:
        arrays = await self._each(map(self._read, infos))
        if self.faults:
            raise self.faults[0]
        return arrays

    async def _each(self, jobs: Iterable[Awaitable[Any]]) -> list[Any]:
        results = await asyncio.gather(*jobs, return_exceptions=True)
        self.faults += [result for result in results if isinstance(result, BaseException)]
        return results

    async def _write(self, rows: np.ndarray, info: Any) -> None:
        assert self._share
        shape = (self._share.seeds, *rows.shape[1:])
        most = shape if self._share.hosts == 1 else (1, *shape[1:])  # no chunk may have two writers
        chunking = orbax.SaveArgs(chunk_byte_size=CHUNK_BYTES, shard_axes=(0,))
        spec = orbax.type_handlers.get_json_tspec_write(
            info, True, shape, most, rows.dtype, jax.process_index(), arg=chunking
        )
        first = self._share.is_primary
        array = await tensorstore.open(
            spec, open=True, create=first, assume_metadata=not first, context=info.ts_context
        )
        own = array[self._rows].translate_to[0]
        for piece in _pieces(len(rows), rows.nbytes, spec["metadata"]["chunk_grid"]["configuration"]["chunk_shape"][0]):
            await own[piece].write(rows[piece], can_reference_source_data_indefinitely=True)

    async def _read(self, info: Any) -> np.ndarray:
        spec = orbax.type_handlers.get_json_tspec_read(
            info, info.is_ocdbt_checkpoint, raise_array_data_missing_error=info.raise_array_data_missing_error
        )
        array = await tensorstore.open(spec, open=True, context=info.ts_context)
        return await array[self._rows].read()


@contextmanager
def _opened(path: Path, rows: range | None, share: Share | None = None) -> Iterator[tuple[orbax.Checkpointer, Path]]:
    """`path` by way of a link with a plain name. Orbax takes paths for glob patterns, and TensorStore refuses some."""
    with tempfile.TemporaryDirectory() as folder, _quiet():
        link = Path(folder, "checkpoints")
        link.symlink_to(path.absolute().parent, target_is_directory=True)
        arrays = _RowsHandler(rows, share)
        with _checkpointer(arrays, _writers(share)) as checkpointer:
            yield checkpointer, link / path.name
        if arrays.faults:
            raise arrays.faults[0]


def _writers(share: Share | None) -> set[int]:
    return set(range(share.hosts)) if share and share.hosts > 1 else {jax.process_index()}


def _checkpointer(arrays: _RowsHandler, hosts: set[int]) -> orbax.Checkpointer:
    """With its `hosts` named, Orbax meets them by way of the coordinator and not in collectives, as a thread must."""
    group = orbax.options.MultiprocessingOptions(min(hosts), hosts)
    types = orbax.type_handlers.create_type_handler_registry((np.ndarray, arrays))
    handler = orbax.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=group, type_handler_registry=types)
    registry = orbax.handlers.DefaultCheckpointHandlerRegistry()
    for arguments in (orbax.args.PyTreeSave, orbax.args.PyTreeRestore):
        registry.add(None, arguments, handler)
    folders_first = orbax.options.AsyncOptions(create_directories_asynchronously=False)
    options = orbax.CompositeOptions(group, async_options=folders_first)
    parts = orbax.CompositeCheckpointHandler(composite_options=options, handler_registry=registry)
    return orbax.Checkpointer(parts, multiprocessing_options=group)


@contextmanager
def _quiet() -> Iterator[None]:
    """Orbax logs tracebacks for faults that it also raises, and we report those ourselves."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("absl", "asyncio")):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield
