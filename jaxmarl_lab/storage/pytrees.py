"""Named pytrees in one Orbax checkpoint. Only this file knows Orbax.

Leaves are stored as plain host arrays under their path in the tree, so they open on any kind or number of devices.
"""

import logging
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as orbax

from jaxmarl_lab.trees import from_host, named_leaves, to_host


class Damaged(Exception):
    """The checkpoint cannot be read, or is not what was written."""


class Misfit(Exception):
    """The checkpoint is sound, and holds other arrays than were asked for."""


def save(path: Path, trees: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    """Write `trees` and the JSON `notes`. They get the name `path` only once they have been read back."""
    parts = {
        name: {key: to_host(leaf) for key, leaf in _named_leaves(tree).items() if leaf.size}
        for name, tree in trees.items()
    }
    checksums = {name: _checksum(arrays) for name, arrays in parts.items()}
    draft = path.with_name(f"{path.name}.new-tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _opened(draft) as place:
            orbax.save_checkpointables(place, parts, custom_metadata={**notes, "checksums": checksums})
    except Exception as error:  # TensorStore reports a full disk as a ValueError
        raise OSError(_cause(error)) from error
    try:
        for name in parts:
            _read(draft, [name])
    except Damaged as error:
        raise OSError(f"a checkpoint that was just written does not open ({error})") from error
    draft.rename(path)


def load(path: Path, templates: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read only the trees named in `templates`, built like them, and the notes. Any leading axis is accepted."""
    parts, notes = _read(path, templates)
    rebuilt = {name: _rebuild(template, parts[name], notes.get("format", 1)) for name, template in templates.items()}
    return rebuilt, notes


def read_notes(path: Path) -> dict[str, Any]:
    return _read(path, [])[1]


def _read(path: Path, names: Iterable[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of these trees, checked against their checksums, and the notes."""
    try:
        with _opened(path) as place:
            notes = dict(orbax.checkpointables_metadata(place).custom_metadata)
            # One at a time: a fault in one part would leave the reading of the others dangling.
            parts = {name: orbax.load_checkpointables(place, {name: None})[name] for name in names}
        sound = all(_checksum(arrays) == notes["checksums"][name] for name, arrays in parts.items())
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise Damaged(_cause(error)) from error
    if not sound:
        raise Damaged("its content does not match its checksum")
    return parts, notes


def _named_leaves(tree: Any) -> dict[str, Any]:
    return {name.replace("/", "."): leaf for name, leaf in named_leaves(tree, ".").items()}


def _rebuild(template: Any, arrays: Mapping[str, np.ndarray], run_format: int) -> Any:
    wanted = _named_leaves(template)
    if extra := arrays.keys() - wanted.keys():
        raise Misfit(f"it has {min(extra)}, which is not needed")
    leaves = []
    for name, like in wanted.items():
        if not like.size:  # Orbax cannot store an empty array
            leaves.append(np.zeros(like.shape, like.dtype))
            continue
        if name not in arrays and run_format == 1 and name.endswith(".fault"):  # `rollout.Copies` had none
            leaves.append(np.zeros(like.shape, like.dtype))
            continue
        if name not in arrays:
            raise Misfit(f"it has no {name}")
        leaf = from_host(arrays[name], like)
        if leaf.shape[1:] != like.shape[1:]:
            raise Misfit(f"its {name} has shape {leaf.shape[1:]}, and {like.shape[1:]} is needed")
        leaves.append(leaf)
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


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


@contextmanager
def _opened(path: Path) -> Iterator[Path]:
    """`path` by way of a link with a plain name. Orbax takes paths for glob patterns, and TensorStore refuses some."""
    with tempfile.TemporaryDirectory() as folder, _quiet(), _alone():
        link = Path(folder, "checkpoints")
        link.symlink_to(path.absolute().parent, target_is_directory=True)
        yield link / path.name


@contextmanager
def _alone() -> Iterator[None]:
    """Among several hosts, Orbax waits for all. It has an option against that, which one of its checks ignores."""
    context, own = orbax.Context(), jax.process_index()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = own, {own}
    process_count, jax.process_count = jax.process_count, lambda backend=None: 1
    try:
        with context:
            yield
    finally:
        jax.process_count = process_count


@contextmanager
def _quiet() -> Iterator[None]:
    """Orbax logs tracebacks for faults that it also raises, and we report those ourselves."""
    loggers = [logging.getLogger(name) for name in ("absl", "asyncio")]
    before = [logger.disabled for logger in loggers]
    for logger in loggers:
        logger.disabled = True
    outer = sys.unraisablehook

    def hook(report: Any) -> None:
        if (report.exc_type, str(report.exc_value)) != (RuntimeError, "Event loop is closed"):
            outer(report)

    sys.unraisablehook = hook
    try:
        yield
        sys.unraisablehook = outer  # not after a fault: each write still under way will yet report that error
    finally:
        for logger, disabled in zip(loggers, before, strict=True):
            logger.disabled = disabled
