"""Keeping the traced training program on disk. JAX's cache spares a second start the compiling, and not the tracing.

A stored trace is used only if all that could have shaped it is unchanged: the settings, JAX's own, and the file of
every module that was loaded when it was made.
"""

import hashlib
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.export

from jaxmarl_lab import registry
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.runner.files import replacing

_started_ns = 0


def enable(started_ns: int) -> None:
    """For a process whose code is that on disk at this time. In a notebook it may have been changed since."""
    global _started_ns
    _started_ns = started_ns
    jax.config.update("jax_traceback_in_locations_limit", 0)  # source lines, which take a tenth of the tracing


def identity(config: Config) -> str | None:
    """What decides the program. None if it cannot be told: a user's class may read anything, and a file may change."""
    parts = config.algo, config.env
    if not _started_ns or any(part.name == registry.CUSTOM or part.settings.inputs() for part in parts):
        return None
    numbers = config.algo.settings.sweepable()  # which are arguments of the program
    static = config.algo.settings.model_dump(exclude=numbers), config.env.settings.model_dump()
    return repr([config.algo.name, config.env.name, sorted(numbers), static])


def kept(function: Callable[..., Any], arguments: Sequence[Any], name: str, notes: list[str]) -> Callable[..., Any]:
    """`function`, which returns a tree like its first argument, by way of the trace that is stored under `name`.

    `notes` is a list that tracing fills, and is filled here if there is no tracing.
    """
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or not jax.config.values["jax_enable_compilation_cache"] or "://" in folder:
        return function
    leaves, structure = jax.tree.flatten(arguments)
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    about = name, shapes, sys.executable, __file__, jax.default_backend(), sorted(jax.config.values.items())
    path = Path(folder, "traces", hashlib.sha256(repr(about).encode()).hexdigest())
    if stored := _read(path):
        exported, notes[:] = stored
    else:
        flat = jax.jit(lambda *leaves: jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves))))
        try:
            exported = jax.export.export(flat)(*shapes)
        except (ValueError, NotImplementedError):  # it calls the host, or a kernel that JAX will not store
            return function
        _write(path, exported, notes)

    def recalled(*given: Any) -> Any:
        return jax.tree.unflatten(jax.tree.structure(given[0]), exported.call(*jax.tree.leaves(given)))

    return recalled


def _read(path: Path) -> tuple[jax.export.Exported, list[str]] | None:
    with suppress(OSError, zlib.error):  # absent or damaged
        header, _, program = zlib.decompress(path.read_bytes()).partition(b"\n")
        notes, files = json.loads(header)
        if _stamps(files) == files:
            return jax.export.deserialize(bytearray(program)), notes
    return None


def _write(path: Path, exported: jax.export.Exported, notes: list[str]) -> None:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    stamps = _stamps(file for file in files if isinstance(file, str))
    if any(changed_ns > _started_ns for changed_ns, _ in stamps.values()):
        return  # what was loaded may be older than what is on disk
    header = json.dumps([notes, stamps])
    with suppress(OSError):  # the next start traces again
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(zlib.compress(header.encode() + b"\n" + exported.serialize(), 1))


def _stamps(files: Iterable[str]) -> dict[str, list[int]]:
    stamps = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116
            stamps[file] = [status.st_mtime_ns, status.st_size]
    return stamps
