"""Settings as text that can be compared between runs. A file is known by its content, since each run has a copy."""

import hashlib
import json
from pathlib import Path
from typing import Any

from jaxmarl_lab.config import sources
from jaxmarl_lab.config.schema import Config, Part

FREE_ON_RESUME = ("steps", "episodes", "checkpoint_seconds", "devices", "vmap_seeds", "wandb")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def digest(files: list[Path]) -> str:
    """Of the files' contents, whatever their names and order."""
    each = []
    for path in files:
        with path.open("rb") as file:
            each.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()[:16]


def of_files(part: Part) -> dict[str, str]:
    return {key: f"content #{digest(files)}" for key, files in part.settings.inputs().items()}


def of_data(env: Part) -> dict[str, str]:
    """The env's keys that name the data of which a part is kept from training."""
    own = _of_part(env)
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


def _of_part(part: Part) -> dict[str, str]:
    values = {key: as_text(value) for key, value in part.settings.model_dump(mode="json").items()}
    return values | of_files(part)
