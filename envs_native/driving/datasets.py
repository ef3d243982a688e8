"""The split into training, validation and test scenes, and the cache of parsed and generated scenes."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.driving.config import DrivingConfig
from envs_native.driving.files import read_pickle, scene_files
from envs_native.driving.scene import RULES, MalformedScenario, Scene, parse_scene
from envs_native.driving.synthetic import synthetic_scenario
from envs_native.driving.vocabulary import LATEST
from envs_native.settings import InputError

MAX_BYTES = 1_000_000_000  # the arrays are constants of compiled programs, which XLA limits to 2 GB
FIRST_VALIDATION = 1_000_000  # the number of a synthetic scene, as is FIRST_TEST
FIRST_TEST = 2_000_000
MOST_HELD_OUT = 8
VALIDATED = 16  # scenes in each evaluation during training, unless validation_episodes asks for more
logger = logging.getLogger("jaxmarl_lab")


class SceneSplit(NamedTuple):
    """All scenes, and the indices of those in each part."""

    scenes: list[Scene]
    training: list[int]
    extra: list[int]  # synthetic scenes beside a dataset
    validation: list[int]
    test: list[int]  # those of the final evaluation

    @property
    def tests_on_training_data(self) -> bool:
        seen = self.training + self.extra + self.validation
        return _without(self.scenes, self.test, seen) != self.test

    @property
    def validation_order(self) -> list[int]:
        """The validation scenes, with an even sample of `VALIDATED` first."""
        sample = _spread_evenly(self.validation, min(VALIDATED, len(self.validation)))
        return sample + [at for at in self.validation if at not in sample]

    def digests(self, testing: bool) -> set[str]:
        numbers = self.test if testing else self.training + self.extra + self.validation
        return {_content(self.scenes[at]).hex()[:16] for at in numbers}


def split_scenes(config: DrivingConfig) -> SceneSplit:
    scenes: list[Scene] = []

    def added(more: Iterable[Scene]) -> list[int]:
        before = len(scenes)
        scenes.extend(more)
        return list(range(before, len(scenes)))

    if not config.scenarios and not config.synthetic_scenes:
        raise InputError("There are no scenes: give env.scenarios=DIR, or env.synthetic_scenes above 0.")
    count = config.synthetic_scenes
    named = config.validation_scenarios
    validation = added(load_dataset(named, config.reader_version) if named else ())
    if config.scenarios:
        whole = added(load_dataset(config.scenarios, config.reader_version))
        extra = added(_synthetic(0, count if config.synthetic_share else 0))
        test = _test_part(scenes, whole, validation, config.test_share)
        training = _without(scenes, whole, test)
        held = min(_share_of(whole, config.validation_share), len(training) - 1)
        validation = validation or _spread_evenly(training, held)
    else:
        held = min(MOST_HELD_OUT, -(-count // 4))
        training = added(_synthetic(0, count))
        extra = []
        validation = validation or added(_synthetic(FIRST_VALIDATION, held))
        whole = test = added(_synthetic(FIRST_TEST, held))
    extra = _without(scenes, extra, validation + test)
    unseen = _without(scenes, training, validation)
    if not (validation and unseen) and config.score_on == "validation":
        logger.warning("No scene is kept from training, so env.score_on=validation scores the trained ones.")
    training = unseen or training
    validation = validation or training
    scored = {"test": test or whole, "all": whole, "training": training, "validation": validation}[config.score_on]
    _refuse_if_large(sum(map(_bytes, scenes)), config.scenarios)
    return SceneSplit(scenes, training, extra, validation, scored)


def _test_part(scenes: list[Scene], whole: list[int], validation: list[int], share: float) -> list[int]:
    """The last scenes, since neighbours are often cut from one log. None, if that would leave nothing to train on."""
    count = _share_of(whole, share)
    test = _without(scenes, whole, validation)[-count:] if count else []
    return test if _without(scenes, whole, test) else []


def _share_of(numbers: list[int], share: float) -> int:
    return int(len(numbers) * share + 1e-9)


def _spread_evenly(numbers: list[int], count: int) -> list[int]:
    return [numbers[(place + 1) * len(numbers) // count - 1] for place in range(count)]


def _without(scenes: list[Scene], numbers: list[int], others: list[int]) -> list[int]:
    """Those of `numbers` whose scene is not among `others`, under any name."""
    kept_out = {_content(scenes[at]) for at in others}
    return [at for at in numbers if not kept_out or _content(scenes[at]) not in kept_out]


def load_dataset(dataset: Path, reader_version: int = LATEST) -> list[Scene]:
    """The scenes that have a car to control."""
    scenes = []
    size = 0
    for path in scene_files(dataset):
        scenes.append(_from_file(path, reader_version))
        size += _bytes(scenes[-1])
        _refuse_if_large(size, dataset)
    usable = [scene for scene in scenes if scene.runs.size]
    if not usable:
        dropped = np.sum([scene.dropped for scene in scenes], 0)
        counts = ", ".join(f"{count} {rule}" for rule, count in zip(RULES, dropped, strict=True))
        raise InputError(f"{dataset} has no car that can be controlled. Vehicles dropped by each rule: {counts}.")
    if empty := [str(scene.name) for scene in scenes if not scene.runs.size]:
        logger.warning("%s: scenes with no eligible car are left out: %d, such as %s.", dataset, len(empty), empty[0])
    return usable


def _content(scene: Scene) -> bytes:
    """A digest of the scene's traffic, which ignores its name."""
    return hashlib.sha256(scene.traffic.tobytes()).digest()


def _bytes(scene: Scene) -> int:
    return sum(table.nbytes for table in scene)


def _refuse_if_large(size: int, dataset: Path | None) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{dataset}: the scenes take more than the limit of {MAX_BYTES / 1e9:g} GB. Use fewer.")


def _from_file(path: Path, reader_version: int) -> Scene:
    def parse() -> Scene:
        try:
            return parse_scene(read_pickle(path), path.stem, reader_version)
        except MalformedScenario as error:
            raise InputError(f"{path}: {error}.") from None

    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{str(path)!r} is not the name of a file.") from None
    identity = path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns, reader_version
    return _cached(repr(identity), parse)


def _synthetic(first: int, count: int) -> list[Scene]:
    def generate(number: int) -> Scene:
        # Now and then a draw has no eligible car.
        scenarios = map(synthetic_scenario, range(number, 2**40, 4 * FIRST_TEST))
        return next(scene for draw in scenarios if (scene := parse_scene(draw, draw["id"])).runs.size)

    return [_cached(f"synthetic {at}", partial(generate, at)) for at in range(first, first + count)]


@cache
def _source_digest() -> bytes:
    """A digest of the code that makes a Scene, so that any change to it invalidates the cache."""
    names = ("scene", "strips", "synthetic", "roads", "traffic", "vocabulary")
    return hashlib.sha256(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)).digest()


def _cached(identity: str, make: Callable[[], Scene]) -> Scene:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    name = hashlib.sha256(_source_digest() + identity.encode()).hexdigest()[:32]
    path = Path(home, "jaxmarl_lab", "scenes", f"{name}.npz")
    with suppress(Exception), path.open("rb") as entry, np.load(entry) as stored:  # absent or damaged: made again
        return Scene(**stored)
    scene = make()
    with suppress(OSError):  # with nowhere to write, every run parses
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            np.savez(draft, **scene._asdict())
        Path(draft.name).replace(path)
    return scene
