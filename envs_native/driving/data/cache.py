"""Parsed and generated scenes, kept on disk. Only their sizes and digests stay in memory."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.driving.data.files import read_pickle
from envs_native.driving.data.pickled import MalformedScenario
from envs_native.driving.data.scene import Scene, parse_scene
from envs_native.driving.data.vocabulary import VEHICLE
from envs_native.driving.library import Size
from envs_native.driving.synthetic.scenarios import synthetic_scenario
from envs_native.settings import InputError

REDRAW = 8_000_000  # added to the number of a synthetic scene that has no eligible car


class Entry(NamedTuple):
    """A scene that is not in memory."""

    name: str
    digest: str  # of its vehicles' logs, which ignores its name and the reader's version
    size: Size
    identity: str  # its key in the cache
    make: Callable[[], Scene]

    def load(self) -> Scene:
        with suppress(Exception), _opened(self.identity) as stored:  # absent or damaged: made again
            return Scene(*(stored[name] for name in Scene._fields))
        scene = self.make()
        if (_digest(scene), Size.of(scene)) != (self.digest, self.size):
            raise InputError(f"The file of scene {self.name} has changed while it was in use.")
        _store(self.identity, scene)
        return scene


def from_file(path: Path, reader_version: int) -> Entry:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{str(path)!r} is not the name of a file.") from None
    identity = path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, reader_version
    return _entry(repr(identity), partial(_parsed, path, reader_version))


def synthetic(number: int, reader_version: int) -> Entry:
    return _entry(f"synthetic {number} {reader_version}", partial(_generated, number, reader_version))


def _parsed(path: Path, reader_version: int) -> Scene:
    try:
        return parse_scene(read_pickle(path), path.stem, reader_version)
    except MalformedScenario as error:
        raise InputError(f"{path}: {error}.") from None


def _generated(number: int, reader_version: int) -> Scene:
    scenarios = map(synthetic_scenario, range(number, 2**40, REDRAW))
    return next(scene for draw in scenarios if (scene := parse_scene(draw, draw["id"], reader_version)).runs.size)


def _entry(identity: str, make: Callable[[], Scene]) -> Entry:
    with suppress(Exception), _opened(identity) as stored:
        name, digest, *size = stored["entry"].tolist()
        return Entry(name, digest, Size(*map(int, size)), identity, make)
    scene = make()
    _store(identity, scene)
    return Entry(str(scene.name), _digest(scene), Size.of(scene), identity, make)


def _digest(scene: Scene) -> str:
    return hashlib.sha256(scene.traffic[:6, scene.traffic[6] == VEHICLE].tobytes()).hexdigest()[:16]


@contextmanager
def _opened(identity: str) -> Iterator[Mapping[str, np.ndarray]]:
    with _path(identity).open("rb") as file, np.load(file) as stored:
        yield stored


def _store(identity: str, scene: Scene) -> None:
    path = _path(identity)
    entry = np.array([str(scene.name), _digest(scene), *map(str, Size.of(scene))])
    with suppress(OSError):  # with nowhere to write, a scene is parsed whenever it is needed
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            np.savez(Path(folder, path.name), entry=entry, **scene._asdict())
            Path(folder, path.name).replace(path)


def _path(identity: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    name = hashlib.sha256(_source_digest() + os.fsencode(identity)).hexdigest()[:32]
    return Path(home, "jaxmarl_lab", "scenes", f"{name}.npz")


@cache
def _source_digest() -> bytes:
    """A digest of the code that makes an Entry, so that any change to it invalidates the cache."""
    package = Path(__file__).parents[1]
    parsing = (f"data/{name}.py" for name in ("cache", "maps", "pickled", "planner", "scene", "tracks", "vocabulary"))
    files: list[str | Path] = [
        *parsing,
        "library.py",
        "polylines.py",
        "strips.py",
        *sorted(package.glob("synthetic/*.py")),
    ]
    return hashlib.sha256(b"".join((package / file).read_bytes() for file in files)).digest()
