"""Keeping compiled programs on disk, within a limit of size, and without a trace in JAX's settings afterwards."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

MAX_BYTES = 2_000_000_000  # of programs
MAX_DATA_BYTES = 200_000_000_000  # of each subfolder, in which an env keeps its parsed data
UNREADABLE = r"Error reading persistent compilation cache entry for '(.*?)'"  # JAX's warning


@contextmanager
def cached() -> Iterator[None]:
    """Keep what the block compiles in the user's cache folder, unless JAX has been given a folder already."""
    own = _own_folder()  # in any case, since it also holds the envs' parsed data
    folder = jax.config.values["jax_compilation_cache_dir"] or own
    if not folder:  # with nowhere to write, every run compiles
        yield
        return
    during = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0}
    before = {name: jax.config.values[name] for name in during}
    _configure(during)
    try:
        with _replacing_damaged(Path(folder)):
            yield
    finally:
        _configure(before)


def prune(folder: Path, max_bytes: int) -> None:
    """Delete the files that were used longest ago, until the rest fit."""
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process prunes too
            if path.is_file():
                status = path.stat()
                files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > max_bytes:
            path.unlink(missing_ok=True)


def _own_folder() -> str | None:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxmarl_lab")
        folder.mkdir(parents=True, exist_ok=True)
        prune(folder, MAX_BYTES)
        for data in folder.glob("*/"):
            prune(data, MAX_DATA_BYTES)
    except (OSError, RuntimeError):
        return None
    return str(folder)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


@contextmanager
def _replacing_damaged(folder: Path) -> Iterator[None]:
    """JAX warns of a damaged entry and compiles, but writes no entry that exists. So it is deleted in between."""
    show = warnings.showwarning

    def on_warning(message: Warning | str, *details: Any, **more: Any) -> None:
        if found := re.match(UNREADABLE, str(message)):
            with suppress(OSError):
                for entry in folder.glob(f"{found[1]}-*"):  # the warning names the function, and not the entry
                    entry.unlink()
                return
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", UNREADABLE)
        warnings.showwarning = on_warning
        yield
