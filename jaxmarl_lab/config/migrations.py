"""The format of run folders, and how the settings of an earlier one become today's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from envs_native.settings import Settings
from jaxmarl_lab import registry

FORMAT = 7
"""Of run folders, checkpoints and result files."""


def migrate(values: Mapping[str, Any], run_format: int) -> dict[str, Any]:
    """The dotted keys that give a stored run's behaviour today. Each class of settings knows its own changes."""
    migrated = {"hardware": "cpu", **values}  # before there was this key, there were only a CPU's presets and paths
    for section in registry.SECTIONS if run_format < FORMAT else ():
        prefix = f"{section}."
        with suppress(registry.Unimportable):  # a report reads such a run as it was written
            kind = registry.find_class(section, values.get(f"{prefix}name", ""), values.get(f"{prefix}target"))
            stored = {key.removeprefix(prefix): migrated.pop(key) for key in values if key.startswith(prefix)}
            today = getattr(kind, "Config", Settings).migrate(stored, run_format)
            migrated |= {prefix + key: value for key, value in today.items()}
    return migrated
