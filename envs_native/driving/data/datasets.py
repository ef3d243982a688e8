"""The split into training, validation and test scenes."""

import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_native.driving.config import DrivingConfig
from envs_native.driving.data import cache
from envs_native.driving.data.cache import Entry
from envs_native.driving.data.files import scene_files
from envs_native.driving.data.scene import RULES
from envs_native.driving.data.vocabulary import LATEST
from envs_native.settings import InputError

FIRST_VALIDATION = 1_000_000  # the number of a synthetic scene, as is FIRST_TEST
FIRST_TEST = 2_000_000
MOST_HELD_OUT = 8
VALIDATED = 16  # scenes in each evaluation during training, unless validation_episodes asks for more
QUIET_SECONDS = 30
logger = logging.getLogger("jaxmarl_lab")


class SceneSplit(NamedTuple):
    """All scenes, and the indices of those in each part."""

    scenes: list[Entry]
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
        return {self.scenes[at].digest for at in numbers}


def split_scenes(config: DrivingConfig) -> SceneSplit:
    scenes: list[Entry] = []

    def added(more: Iterable[Entry]) -> list[int]:
        before = len(scenes)
        scenes.extend(more)
        return list(range(before, len(scenes)))

    def synthetic(first: int, count: int) -> list[int]:
        return added(cache.synthetic(number, config.reader_version) for number in range(first, first + count))

    if not config.scenarios and not config.synthetic_scenes:
        raise InputError("There are no scenes: give env.scenarios=DIR, or env.synthetic_scenes above 0.")
    count = config.synthetic_scenes
    named = config.validation_scenarios
    validation = added(load_dataset(named, config.reader_version) if named else ())
    if config.scenarios:
        whole = added(load_dataset(config.scenarios, config.reader_version))
        extra = synthetic(0, count if config.synthetic_share else 0)
        test = _test_part(scenes, whole, validation, config.test_share)
        training = _without(scenes, whole, test)
        held = min(_share_of(whole, config.validation_share), len(training) - 1)
        validation = validation or _spread_evenly(training, held)
    else:
        held = min(MOST_HELD_OUT, -(-count // 4))
        training = synthetic(0, count)
        extra = []
        validation = validation or synthetic(FIRST_VALIDATION, held)
        whole = test = synthetic(FIRST_TEST, held)
    extra = _without(scenes, extra, validation + test)
    unseen = _without(scenes, training, validation)
    if not (validation and unseen) and config.score_on == "validation":
        logger.warning("No scene is kept from training, so env.score_on=validation scores the trained ones.")
    training = unseen or training
    validation = validation or training
    scored = {"test": test or whole, "all": whole, "training": training, "validation": validation}[config.score_on]
    return SceneSplit(scenes, training, extra, validation, scored)


def _test_part(scenes: list[Entry], whole: list[int], validation: list[int], share: float) -> list[int]:
    """The last scenes, since neighbours are often cut from one log. None, if that would leave nothing to train on."""
    count = _share_of(whole, share)
    test = _without(scenes, whole, validation)[-count:] if count else []
    return test if _without(scenes, whole, test) else []


def _share_of(numbers: list[int], share: float) -> int:
    return int(len(numbers) * share + 1e-9)


def _spread_evenly(numbers: list[int], count: int) -> list[int]:
    return [numbers[(place + 1) * len(numbers) // count - 1] for place in range(count)]


def _without(scenes: list[Entry], numbers: list[int], others: list[int]) -> list[int]:
    """Those of `numbers` whose scene is not among `others`, under any name."""
    kept_out = {scenes[at].digest for at in others}
    return [at for at in numbers if not kept_out or scenes[at].digest not in kept_out]


def load_dataset(dataset: Path, reader_version: int = LATEST) -> list[Entry]:
    """The scenes that have a car to control."""
    files = scene_files(dataset)
    scenes = []
    said = time.monotonic()
    for path in files:
        scenes.append(cache.from_file(path, reader_version))
        if time.monotonic() > said + QUIET_SECONDS:
            logger.warning("%s: %d of %d scenes are read, and cached for next time.", dataset, len(scenes), len(files))
            said = time.monotonic()
    usable = [scene for scene in scenes if scene.size.cars]
    if not usable:
        dropped = np.sum([scene.load().dropped for scene in scenes], 0)
        counts = ", ".join(f"{count} {rule}" for rule, count in zip(RULES, dropped, strict=True))
        raise InputError(f"{dataset} has no car that can be controlled. Vehicles dropped by each rule: {counts}.")
    if empty := [scene.name for scene in scenes if not scene.size.cars]:
        logger.warning("%s: scenes with no eligible car are left out: %d, such as %s.", dataset, len(empty), empty[0])
    return usable
