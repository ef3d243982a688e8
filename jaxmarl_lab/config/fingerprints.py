"""Settings as text that can be compared between runs. A file is known by its content, wherever it lies."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from envs_native import InputError
from jaxmarl_lab.config import sources
from jaxmarl_lab.config.schema import Config, Part

FREE_ON_RESUME = ("steps", "episodes", "checkpoint_seconds", "devices", "vmap_seeds", "wandb")
Checksums = list[tuple[str, str]]
"""The name and the SHA-256 of each of a key's files, in their order."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def checksums(files: list[Path]) -> Checksums:
    try:
        statuses = [(path, path.stat()) for path in files]
        return [(path.name, _sha256(path, own.st_size, own.st_mtime_ns, own.st_ctime_ns)) for path, own in statuses]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None


@cache
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(files: Checksums) -> str:
    """Of the files' contents, whatever their names and order."""
    return hashlib.sha256(b"".join(sorted(bytes.fromhex(checksum) for _, checksum in files))).hexdigest()[:16]


def of_inputs(part: Part, recorded: Mapping[str, Checksums] | None = None) -> dict[str, Checksums]:
    """By key. The files of those that a run has `recorded` are not opened, and may be gone."""
    known = {key: files for key, files in (recorded or {}).items() if key in part.settings.linked_keys}
    others = part.settings.model_copy(update=dict.fromkeys(known)).inputs()
    return {key: checksums(files) for key, files in others.items()} | known


def of_data(env: Part, recorded: Mapping[str, Checksums] | None = None) -> dict[str, str]:
    """The env's keys that name the data of which a part is kept from training."""
    own = _of_part(env, recorded)
    return {key: own[key] for key in env.settings.data_keys}


def without_effect(config: Config) -> set[str]:
    """The keys that change no result."""
    return {f"env.{key}" for key in config.env.settings.operating_keys}


def of_training(config: Config) -> dict[str, str]:
    """All that must stay the same for a run to go on. A class may move to another module."""
    values = {key: as_text(value) for key, value in sources.flatten(config.as_dict()).items()}
    for section, part in (("algo", config.algo), ("env", config.env)):
        values |= {f"{section}.{key}": text for key, text in _of_part(part).items()}
    values["schedule_steps"] = str(config.train.horizon)
    free = {*without_effect(config), *FREE_ON_RESUME, "algo.target", "env.target", "init"}
    return {key: text for key, text in values.items() if key not in free}


def _of_part(part: Part, recorded: Mapping[str, Checksums] | None = None) -> dict[str, str]:
    values = {key: as_text(value) for key, value in part.settings.model_dump(mode="json").items()}
    return values | {key: f"content #{digest(files)}" for key, files in of_inputs(part, recorded).items()}
