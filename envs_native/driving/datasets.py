"""Which scenes serve for what, and the cache that saves parsing or generating them again."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.driving.config import DrivingConfig
from envs_native.driving.files import read_pickle, scene_files
from envs_native.driving.scene import RULES, Malformed, Scene, parse_scene
from envs_native.driving.synthetic import synthetic_scenario
from envs_native.settings import InputError

MAX_BYTES = 1_000_000_000  # the arrays are constants of compiled programs, which XLA limits to 2 GB
FIRST_VALIDATION, FIRST_TEST, MOST_HELD_OUT = 1_000_000, 2_000_000, 8  # of synthetic scenes
logger = logging.getLogger("jaxmarl_lab")


class Split(NamedTuple):
    """`scenes`, and for each use the numbers of its own among them."""

    scenes: list[Scene]
    training: range | list[int]
    extra: list[int]  # synthetic scenes beside a dataset
    validation: range | list[int]
    test: range | list[int]


def split_scenes(config: DrivingConfig) -> Split:
    scenes: list[Scene] = []

    def added(more: Iterable[Scene]) -> range:
        before = len(scenes)
        scenes.extend(more)
        return range(before, len(scenes))

    if not config.scenarios and not config.synthetic_scenes:
        raise InputError("There are no scenes: give env.scenarios=DIR, or env.synthetic_scenes above 0.")
    count, named = config.synthetic_scenes, config.validation_scenarios
    validation: range | list[int] = added(load_dataset(named) if named else ())
    if config.scenarios:
        whole = added(load_dataset(config.scenarios))
        extra = [*added(_synthetic(0, count if config.synthetic_share else 0))]
        held = 0 if named else int(len(whole) * config.validation_share + 1e-9)
        aside = [whole[(place + 1) * len(whole) // held - 1] for place in range(held)]  # spread evenly
        training: range | list[int] = sorted({*whole} - {*aside})
        validation = validation or aside
    else:
        held = min(MOST_HELD_OUT, -(-count // 4))
        training, extra = added(_synthetic(0, count)), []
        validation = validation or added(_synthetic(FIRST_VALIDATION, held))
        whole = added(_synthetic(FIRST_TEST, held))
    kept_out = {_content(scenes[at]) for at in validation}
    extra = [at for at in extra if _content(scenes[at]) not in kept_out]
    if unseen := [at for at in training if _content(scenes[at]) not in kept_out]:
        training = unseen
    if not (validation and unseen) and config.score_on == "validation":
        logger.warning("No scene is kept from training, so env.score_on=validation scores the trained ones.")
    validation = validation or training
    test = {"all": whole, "training": training, "validation": validation}[config.score_on]
    _refuse_if_large(sum(map(_bytes, scenes)), config.scenarios)
    return Split(scenes, training, extra, validation, test)


def load_dataset(dataset: Path) -> list[Scene]:
    """The scenes that have a car to control."""
    scenes, size = [], 0
    for path in scene_files(dataset):
        scenes.append(_from_file(path))
        _refuse_if_large(size := size + _bytes(scenes[-1]), dataset)
    usable = [scene for scene in scenes if scene.runs.size]
    if not usable:
        counts = ", ".join(f"{count} {rule}" for rule, count in zip(RULES, sum(s.dropped for s in scenes), strict=True))  # type: ignore[arg-type]
        raise InputError(f"{dataset} has no car that can be controlled. Vehicles dropped by each rule: {counts}.")
    if empty := [str(scene.name) for scene in scenes if not scene.runs.size]:
        logger.warning("%s: scenes with no eligible car are left out: %d, such as %s.", dataset, len(empty), empty[0])
    return usable


def _content(scene: Scene) -> bytes:
    """The same for one scene under any name."""
    return hashlib.sha256(scene.traffic.tobytes()).digest()


def _bytes(scene: Scene) -> int:
    return sum(table.nbytes for table in scene)


def _refuse_if_large(size: int, dataset: Path | None) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{dataset}: the scenes take more than the limit of {MAX_BYTES / 1e9:g} GB. Use fewer.")


def _from_file(path: Path) -> Scene:
    def parse() -> Scene:
        try:
            return parse_scene(read_pickle(path), path.stem)
        except Malformed as error:
            raise InputError(f"{path}: {error}.") from None

    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{str(path)!r} is not the name of a file.") from None
    return _cached(repr((path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)), parse)


def _synthetic(first: int, count: int) -> list[Scene]:
    def generate(number: int) -> Scene:
        # Now and then a draw has no eligible car.
        scenarios = map(synthetic_scenario, range(number, 2**40, 4 * FIRST_TEST))
        return next(scene for draw in scenarios if (scene := parse_scene(draw, draw["id"])).runs.size)

    return [_cached(f"synthetic {at}", lambda: generate(at)) for at in range(first, first + count)]  # noqa: B023


@cache
def _recipe() -> bytes:
    """The source that makes a Scene, so that the cache never outlives a change to it."""
    names = ("scene", "strips", "synthetic", "roads", "traffic")
    return hashlib.sha256(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)).digest()


def _cached(identity: str, make: Callable[[], Scene]) -> Scene:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(home, "jaxmarl_lab", "scenes", f"{hashlib.sha256(_recipe() + identity.encode()).hexdigest()[:32]}.npz")
    with suppress(Exception), path.open("rb") as entry, np.load(entry) as stored:  # absent or damaged: made again
        return Scene(**stored)
    scene = make()
    with suppress(OSError):  # with nowhere to write, every run parses
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            np.savez(draft, **scene._asdict())
        Path(draft.name).replace(path)
    return scene
