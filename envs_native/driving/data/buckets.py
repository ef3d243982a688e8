"""Scenes as an argument of the compiled programs, a bucket at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

import numpy as np

from envs_native.api import AnyArray
from envs_native.driving.config import DrivingConfig
from envs_native.driving.data.datasets import SceneSplit
from envs_native.driving.library import Capacity, Library, Size
from envs_native.driving.strips import joined
from envs_native.settings import InputError

MAX_COLUMNS = 2**31 - 2**20  # of a table, whose indices are int32
CASES_AT_ONCE = 64


class Bucket(NamedTuple):
    library: Library
    numbers: AnyArray  # [scenes] each one's place in the whole split; -1 for none
    training: AnyArray  # [scenes] the places in the library of those that `reset` draws from
    training_count: AnyArray
    car_scenes: AnyArray  # [cars] the scene of each car
    car_bounds: AnyArray  # [cars] the cumulative probability that a practice episode is drawn around each


class Buckets:
    """The `DataStream` of driving. If all scenes fit one bucket, that serves for training and evaluation alike.

    Otherwise the training scenes are dealt out by size, so that all buckets are about as large and as varied, and one
    compiled program serves them with little padding. An evaluation gets the scenes of each batch of its episodes.
    """

    def __init__(self, config: DrivingConfig, split: SceneSplit) -> None:
        self._split = split
        self._sizes = np.array([scene.size for scene in split.scenes])
        self.largest = Size(*self._sizes.max(0).tolist())
        self._extra_share = config.synthetic_share if split.extra else 0.0
        self._bound: ContextVar[Bucket | None] = ContextVar("bucket", default=None)
        self.is_whole = len(split.scenes) <= config.bucket_scenes
        self._members = [list(range(len(split.scenes)))] if self.is_whole else self._dealt(config.bucket_scenes)
        total = np.max([self._sizes[members].sum(0) for members in self._members], 0)
        if total.max() > MAX_COLUMNS:
            raise InputError(f"env.bucket_scenes={config.bucket_scenes} of these scenes are too many for one table.")
        self._capacity = Capacity(max(map(len, self._members)), self.largest, Size(*total.tolist()))
        self.buckets = len(self._members)
        self.bucket_steps = self._capacity.scenes * self.largest.frames
        self.cases_at_once = None if self.is_whole else min(CASES_AT_ONCE, config.bucket_scenes)
        self.advice = f"Give env.bucket_scenes={len(split.scenes)}, so that all scenes are in memory at once."

    @property
    def current(self) -> Bucket:
        """That of the enclosing `reading`, or else the first."""
        return self._bound.get() or self._first

    @property
    def holds_cases(self) -> bool:
        return self.is_whole or self._bound.get() is not None

    @contextmanager
    def reading(self, bucket: Bucket) -> Iterator[None]:
        token = self._bound.set(bucket)
        try:
            yield
        finally:
            self._bound.reset(token)

    def for_training(self, number: int) -> Bucket:
        return self._loaded(self._members[number], self._capacity) if number else self._first

    def for_cases(self, numbers: range, testing: bool) -> Bucket:
        if self.is_whole:
            return self._first
        listed = self._split.test if testing else self._split.validation_order
        total = np.sort(self._sizes[self._split.test + self._split.validation], 0)[-len(numbers) :].sum(0)
        members = sorted({listed[number % len(listed)] for number in numbers})
        return self._loaded(members, Capacity(len(numbers), self.largest, Size(*total.tolist())))

    @cached_property
    def _first(self) -> Bucket:
        return self._loaded(self._members[0], self._capacity)

    def _dealt(self, most: int) -> list[list[int]]:
        """Back and forth, from the largest scene down. Each gets some of the dataset's and some synthetic ones."""
        parts = [part for part in (self._split.training, self._split.extra) if part]
        count = -(-sum(map(len, parts)) // most)
        while sum(-(-len(part) // count) for part in parts) > most:
            count += 1
        order = [*range(count), *reversed(range(count))]
        members: list[list[int]] = [[] for _ in range(count)]
        for part in parts:
            by_size = sorted(part, key=lambda at: -self._split.scenes[at].size.traffic)
            for turn in range(max(len(part), count)):
                members[order[turn % len(order)]].append(by_size[turn % len(part)])
        return [sorted(own) for own in members]

    def _loaded(self, members: Sequence[int], capacity: Capacity) -> Bucket:
        split = self._split
        library = Library.of([split.scenes[at].load() for at in members], capacity)
        car_scenes = np.repeat(np.arange(capacity.scenes, dtype=np.int32), np.diff(library.car_starts))
        steps = (library.runs[1] - library.runs[0])[: len(car_scenes)]
        probabilities = np.zeros(len(car_scenes))
        for part, share in ((split.training, 1 - self._extra_share), (split.extra, self._extra_share)):
            own = steps * np.isin(members, part)[car_scenes]
            probabilities += share * own / max(own.sum(), 1)
        bounds = np.full(capacity.total.cars, np.inf, np.float32)
        last = np.flatnonzero(probabilities).max(initial=0)
        bounds[:last] = probabilities.cumsum()[:last]
        training = np.flatnonzero(np.isin(members, split.training)).astype(np.int32)
        return Bucket(
            library=library,
            numbers=joined([np.array(members, np.int32) + 1], capacity.scenes) - 1,
            training=joined([training], capacity.scenes),
            training_count=np.int32(len(training)),
            car_scenes=joined([car_scenes], capacity.total.cars),
            car_bounds=bounds,
        )
