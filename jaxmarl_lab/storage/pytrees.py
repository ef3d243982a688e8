"""Named pytrees in one Orbax checkpoint. Only this file knows Orbax.

Leaves are stored as plain host arrays under their path in the tree, so they open on any kind or number of devices.
"""

import asyncio
import logging
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as orbax

from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.storage import migrations
from jaxmarl_lab.storage.migrations import Arrays
from jaxmarl_lab.trees import PyTree, from_host, named_leaves, to_host

Notes = dict[str, Any]
"""JSON."""


class Damaged(Exception):
    """The checkpoint cannot be read, or is not what was written."""


class Misfit(Exception):
    """The checkpoint is sound, and holds other arrays than were asked for."""


def save(path: Path, trees: Mapping[str, PyTree], notes: Notes) -> None:
    """Write `trees` and the JSON `notes`. They get the name `path` only once they have been read back."""
    parts = {
        name: {key: to_host(leaf) for key, leaf in _named_leaves(tree).items() if leaf.size}
        for name, tree in trees.items()
    }
    checksums = {name: _checksum(arrays) for name, arrays in parts.items()}
    draft = path.with_name(f"{path.name}.new-tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _opened(draft) as (checkpointer, place):
            items = orbax.args.Composite(**{name: orbax.args.PyTreeSave(arrays) for name, arrays in parts.items()})
            checkpointer.save(place, items, custom_metadata={**notes, "format": FORMAT, "checksums": checksums})
    except Exception as error:  # TensorStore reports a full disk as a ValueError
        raise OSError(_cause(error)) from error
    try:
        for name in parts:
            _read(draft, [name])
    except Damaged as error:
        raise OSError(f"a checkpoint that was just written does not open ({error})") from error
    draft.rename(path)


def load(path: Path, templates: Mapping[str, PyTree]) -> tuple[dict[str, PyTree], Notes]:
    """Read only the trees named in `templates`, built like them, and the notes. Any leading axis is accepted."""
    parts, notes = _read(path, templates)
    return {name: rebuild(like, parts[name], notes.get("format", 1)) for name, like in templates.items()}, notes


def read_notes(path: Path) -> Notes:
    return _read(path, [])[1]


def _read(path: Path, names: Iterable[str]) -> tuple[dict[str, Arrays], Notes]:
    """The arrays of these trees, checked against their checksums, and the notes."""
    try:
        with _opened(path) as (checkpointer, place):
            notes = dict(checkpointer.metadata(place).custom_metadata)
            # One at a time: a fault in one part would leave the reading of the others dangling.
            parts = {
                name: checkpointer.restore(place, orbax.args.Composite(**{name: orbax.args.PyTreeRestore()}))[name]
                for name in names
            }
        sound = all(_checksum(arrays) == notes["checksums"][name] for name, arrays in parts.items())
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise Damaged(_cause(error)) from error
    if not sound:
        raise Damaged("its content does not match its checksum")
    return parts, notes


def _named_leaves(tree: PyTree) -> dict[str, PyTree]:
    return {name.replace("/", "."): leaf for name, leaf in named_leaves(tree, ".").items()}


def rebuild(template: PyTree, arrays: Arrays, run_format: int) -> PyTree:
    """A tree like `template`, from arrays under their dotted paths."""
    leaves = _named_leaves(template)
    wanted = {name: like for name, like in leaves.items() if like.size}  # Orbax cannot store an empty array
    if run_format < FORMAT:
        arrays = migrations.upgraded(arrays, wanted)
    if extra := arrays.keys() - wanted.keys():
        raise Misfit(f"it has {min(extra)}, which is not needed")

    def stored(name: str, like: PyTree) -> PyTree:
        if name not in arrays:
            raise Misfit(f"it has no {name}")
        leaf = from_host(arrays[name], like)
        if leaf.shape[1:] != like.shape[1:]:
            raise Misfit(f"its {name} has shape {leaf.shape[1:]}, and {like.shape[1:]} is needed")
        return leaf

    found = [stored(name, like) if like.size else np.zeros(like.shape, like.dtype) for name, like in leaves.items()]
    return jax.tree.unflatten(jax.tree.structure(template), found)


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


class _PatientHandler(orbax.type_handlers.NumpyHandler):
    """Sees every array through. Orbax would give up at the first fault, and the rest would each print a traceback."""

    def __init__(self) -> None:
        super().__init__(deepcopy_host_arrays=False)
        self.faults: list[Exception] = []

    async def _open_and_write(self, *arguments: Any) -> None:
        try:
            await super()._open_and_write(*arguments)
        except Exception as error:
            self.faults.append(error)

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[np.ndarray]:
        read = super().deserialize
        jobs = [asyncio.ensure_future(read([info])) for info in infos]
        await asyncio.wait(jobs)
        return [job.result()[0] for job in jobs]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[orbax.Checkpointer, Path]]:
    """`path` by way of a link with a plain name. Orbax takes paths for glob patterns, and TensorStore refuses some."""
    with tempfile.TemporaryDirectory() as folder, _quiet():
        link = Path(folder, "checkpoints")
        link.symlink_to(path.absolute().parent, target_is_directory=True)
        arrays = _PatientHandler()
        with _checkpointer(arrays) as checkpointer:
            yield checkpointer, link / path.name
        if arrays.faults:
            raise arrays.faults[0]


def _checkpointer(arrays: _PatientHandler) -> orbax.Checkpointer:
    """One that waits for no other host."""
    own = jax.process_index()
    alone = orbax.options.MultiprocessingOptions(own, {own}, barrier_sync_key_prefix=f"host_{own}")
    types = orbax.type_handlers.create_type_handler_registry((np.ndarray, arrays))
    handler = orbax.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone, type_handler_registry=types)
    registry = orbax.handlers.DefaultCheckpointHandlerRegistry()
    for arguments in (orbax.args.PyTreeSave, orbax.args.PyTreeRestore):
        registry.add(None, arguments, handler)
    parts = orbax.CompositeCheckpointHandler(composite_options=orbax.CompositeOptions(alone), handler_registry=registry)
    return orbax.Checkpointer(parts, multiprocessing_options=alone)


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
