"""A run folder: what lies where, its lock, and its config.yaml. Only linked data lies outside it."""

import itertools
import json
import os
import platform
import shlex
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import yaml

from envs_native import EnvSpec, InputError
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.config.migrations import FORMAT
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.storage.checkpoints import Checkpoints
from jaxmarl_lab.storage.files import write_json, write_text
from jaxmarl_lab.storage.links import Links
from jaxmarl_lab.storage.snapshots import Snapshots
from jaxmarl_lab.storage.tables import Table, read_table

LOCK = ".lock"
DRAFT = ".jaxmarl_lab-draft"  # where a new run or sweep is put together
LIBRARIES = ("jaxmarl_lab", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.config = self.path / "config.yaml"
        self.summary = self.path / "summary.json"
        self.sweep = self.path / "sweep.json"  # if it is the folder of a sweep, which holds those of its runs
        self.search = self.path / "search.json"  # likewise of a search
        self.episodes = {"best": self.path / "final_episodes.csv", "latest": self.path / "latest_episodes.csv"}
        self._measures = self.path / "measures.json"
        self.seen = self.path / "inputs" / "seen.json"  # digests of the cases that trained or chose its weights
        self.undecided = self.path / "undecided.json"  # the keys that the user gave, until a job resolves hardware=auto
        self.initial_weights = self.path / "inputs" / "init"
        self.links = Links(self.path / "inputs" / "checksums.json")
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.snapshots = Snapshots(self.path / "snapshots")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunFolder) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def resume_command(self) -> str:
        return self.train_command(f"resume={self.path}")

    @staticmethod
    def train_command(*words: str) -> str:
        return f"python -m jaxmarl_lab.train {shlex.join(words)}"

    @property
    def report_command(self) -> str:
        words = f"runs={self.path}", f"out={self.path / 'report'}"
        return f"python -m jaxmarl_lab.report {shlex.join(words)}"

    def read_config(self) -> sources.Values:
        for listing in (self.sweep, self.search):
            if listing.is_file():
                raise InputError(
                    f"{self.path} holds the runs of a {listing.stem}. Name one of the folders in it; "
                    f"or, to continue them all from Python, use jaxmarl_lab.{listing.stem}(resume=DIR)."
                )
        if not self.config.is_file() and (self.path / DRAFT).exists():
            raise InputError(f"{self.path} was stopped before it was set up. Give the first command again.")
        if not self.config.is_file():
            raise InputError(
                f"{self.path} is not a run folder: {'no config.yaml' if self.path.exists() else 'it does not exist'}."
            )
        file = sources.read_file(self.config)
        if not file.of_run:
            raise InputError(
                f"{self.path} is not a run folder: no run wrote its config.yaml. For a preset, use config=."
            )
        return file.values

    def write_config(self, config: Config) -> None:
        """Write config.yaml, with a copy under inputs/ of each file that the env or the algorithm names.

        Linked data stays where it is, unless the run has a copy already, as those up to format 5 do.
        """
        content = config.as_dict()
        linked = {}
        for section, part in (("algo", config.algo), ("env", config.env)):
            copies = {}
            for key, files in part.settings.inputs().items():
                place = Path("inputs", f"{section}.{key}")
                named = Path(getattr(part.settings, key))
                if section == "env" and key in part.settings.linked_keys and not named.is_relative_to(self.path):
                    linked[key] = files
                    continue
                (self.path / place).mkdir(parents=True, exist_ok=True)
                for file in files:
                    copies[file] = (place / file.name).as_posix()
                    with suppress(shutil.SameFileError):
                        shutil.copyfile(file, self.path / place / file.name)
                content[section][key] = (place if named.is_dir() else place / named.name).as_posix()
            content[section] |= part.settings.for_copies(copies)
        self.links.record(linked)
        content = {"format": FORMAT, **content, "versions": _versions()}
        write_text(self.config, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))

    def update_config(self, config: Config) -> None:
        """Write config.yaml again if the command's own keys or the place of its data have changed on a resume."""
        stored = compose.check(self.read_config())
        env = config.env.settings
        moved = any(getattr(stored.env.settings, key) != getattr(env, key) for key in env.linked_keys)
        if moved or stored.train != config.train.model_copy(update={"out": None}):
            self.write_config(config)

    def write_measures(self, spec: EnvSpec) -> None:
        """What a report needs to know of the env, which may be slow to build, or impossible on another machine."""
        write_json(self._measures, {"headline": spec.headline, "lower_is_better": spec.lower_is_better})

    def read_summary(self) -> dict[str, Any] | None:
        """From the last time that the run reached its end; None if it never has."""
        try:
            return json.loads(self.summary.read_text("utf-8-sig")) if self.summary.exists() else None
        except ValueError as error:
            raise InputError(
                f"{self.summary} is not as it was written ({error}). Restore it, or move it away."
            ) from None

    def read_log(self, name: str) -> Table:
        """One of its CSV files. Rows are known to be whole up to the last checkpoint, or the last summary."""
        summary = self.read_summary()
        saved = max([*self.checkpoints.steps(), summary["timing"]["env_steps"] if summary else -1])
        return read_table(self.path / name, whole_until=saved)

    def write_seen(self, digests: Collection[str]) -> None:
        if digests:
            self.seen.parent.mkdir(exist_ok=True)
            write_json(self.seen, sorted(digests))

    def read_seen(self) -> set[str] | None:
        """None if there is no such record, as in format 1."""
        try:
            return set(json.loads(self.seen.read_text("utf-8")))
        except (OSError, ValueError):
            return None

    def read_measures(self) -> dict[str, Any] | None:
        try:
            return json.loads(self._measures.read_text("utf-8"))
        except (OSError, ValueError):
            return None

    def refuse_if_taken(self) -> None:
        try:
            taken = self.path.is_file() or (self.path.exists() and {*os.listdir(self.path)} - {LOCK, DRAFT})  # noqa: PTH208
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        if taken:
            begun = self.config.exists() or self.sweep.exists() or self.search.exists()
            hint = f", or continue that run: {self.resume_command}" if begun else "."
            raise InputError(f"out={self.path} exists already, and is never overwritten. Choose another{hint}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system holds the lock for this process, so it ends with the process, however that ends."""
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            self._move_in()
            yield
        finally:
            lock.release()

    @contextmanager
    def drafting(self) -> Iterator["RunFolder"]:
        """Fill the locked, empty folder by way of a draft. However that is cut short, it can be resumed or begun again.

        The moment that parts the two is when config.yaml or sweep.json is moved in.
        """
        self.refuse_if_taken()  # now that nobody else can begin here
        draft = RunFolder(self.path / DRAFT)
        shutil.rmtree(draft.path, ignore_errors=True)
        draft.path.mkdir()
        yield draft
        first = draft.sweep if draft.sweep.exists() else draft.config
        first.rename(self.path / first.name)
        self._move_in()

    def _move_in(self) -> None:
        draft = self.path / DRAFT
        if draft.is_dir() and (self.config.exists() or self.sweep.exists()):
            for part in list(draft.iterdir()):
                part.rename(self.path / part.name)
            draft.rmdir()


def claim_default(stem: str) -> RunFolder:
    """Create runs/<stem>-<time>, with a number after it if another run began in the same second."""
    name = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            path.mkdir(parents=True)
            break
        except OSError as error:
            if not path.exists():
                raise InputError(f"Cannot create {path.absolute()}: {error.strerror}. Give out=DIR.") from None
    return RunFolder(path)


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        try:
            found[library] = metadata.version(library)
        except metadata.PackageNotFoundError:
            found[library] = "not installed"
    return found
