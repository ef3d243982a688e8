"""The checksums of the data that a run names and keeps no copy of."""

import json
from pathlib import Path

from envs_native import InputError
from jaxmarl_lab.config import fingerprints
from jaxmarl_lab.config.fingerprints import Checksums
from jaxmarl_lab.config.schema import Part
from jaxmarl_lab.storage.files import write_json


class Links:
    def __init__(self, file: Path) -> None:
        self._file = file

    def record(self, files: dict[str, list[Path]]) -> None:
        """By the env's key. The first record stands for good."""
        if files and not self._file.exists():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_json(self._file, {key: fingerprints.checksums(own) for key, own in files.items()})

    def read(self) -> dict[str, Checksums]:
        try:
            return json.loads(self._file.read_text("utf-8")) if self._file.exists() else {}
        except ValueError as error:
            raise InputError(f"{self._file} is not as it was written ({error}). Restore it.") from None

    def refuse_if_changed(self, env: Part, keys: tuple[str, ...]) -> None:
        """The files that `env` names under these keys must be those that were recorded, in that order."""
        recorded = self.read()
        for key in sorted(recorded.keys() & keys):
            advice = f"Restore the run's data, or say where it is now with env.{key}=PATH."
            alone = env.settings.model_copy(update=dict.fromkeys(set(env.settings.linked_keys) - {key}))
            try:
                found = fingerprints.checksums(alone.inputs().get(key, []))
            except InputError as error:
                raise InputError(f"{error} {advice}") from None
            if [checksum for _, checksum in found] != [checksum for _, checksum in recorded[key]]:
                place = getattr(env.settings, key)
                raise InputError(f"{place} is not what the run trained on: {_change(recorded[key], found)}. {advice}")


def _change(recorded: Checksums, found: Checksums) -> str:
    before = dict(recorded)
    now = dict(found)
    for names, what in ((before.keys() - now.keys(), "is missing"), (now.keys() - before.keys(), "is new")):
        if names:
            return f"{min(names)} {what}"
    changed = [name for name in before if before[name] != now[name]]
    return f"{changed[0]} has changed" if changed else "its files are in another order"
