"""Named pytrees in one Orbax checkpoint. Only this file knows Orbax.

Leaves are stored as plain host arrays under their path in the tree, so they open on any kind or number of devices.
"""

import logging
import sys
import zlib
from collections.abc import Iterator, Mapping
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
    """Write `trees` and the JSON `notes`. Orbax writes beside `path` and renames, so `path` is whole or absent."""
    parts = {
        name: {key: to_host(leaf) for key, leaf in _named_leaves(tree).items() if leaf.size}
        for name, tree in trees.items()
    }
    checksums = {name: _checksum(arrays) for name, arrays in parts.items()}
    try:
        with _quiet(), _alone():
            orbax.save_checkpointables(path.absolute(), parts, custom_metadata={**notes, "checksums": checksums})
    except Exception as error:  # TensorStore reports a full disk as a ValueError
        raise OSError(_cause(error)) from error


def load(path: Path, templates: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read only the trees named in `templates`, built like them, and the notes. Any leading axis is accepted."""
    try:
        with _quiet(), _alone():
            notes = dict(orbax.checkpointables_metadata(path.absolute()).custom_metadata)
            # One at a time: a fault in one part would leave the reading of the others dangling.
            parts = {name: orbax.load_checkpointables(path.absolute(), {name: None})[name] for name in templates}
        sound = all(_checksum(parts[name]) == notes["checksums"][name] for name in templates)
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise Damaged(_cause(error)) from error
    if not sound:
        raise Damaged("its content does not match its checksum")
    return {name: _rebuild(template, parts[name]) for name, template in templates.items()}, notes


def _named_leaves(tree: Any) -> dict[str, Any]:
    return {name.replace("/", "."): leaf for name, leaf in named_leaves(tree, ".").items()}


def _rebuild(template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    wanted = _named_leaves(template)
    if extra := arrays.keys() - wanted.keys():
        raise Misfit(f"it has {min(extra)}, which is not needed")
    leaves = []
    for name, like in wanted.items():
        if not like.size:  # Orbax cannot store an empty array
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
