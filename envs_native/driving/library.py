"""Many scenes as a few flat tables, which compiled code reads in windows of a fixed size."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.driving.scene import LANE_REACH, LINE_REACH, Scene
from envs_native.driving.strips import Strips, window


class Logged(NamedTuple):
    x: Array
    y: Array
    heading: Array
    speed: Array


class Boxes(NamedTuple):
    x: Array
    y: Array
    heading: Array
    length: Array
    width: Array


def _starts(counts: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *counts], dtype=np.int32)


def _joined(tables: Sequence[np.ndarray], padding: int = 0) -> np.ndarray:
    return np.concatenate([*tables, np.zeros((len(tables[0]), padding), tables[0].dtype)], 1)


class Library:
    """Cars are numbered through all scenes. The tables stay in numpy, so that building them starts no device."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.names = [str(scene.name) for scene in scenes]
        self.frames = max(len(scene.crowd) for scene in scenes)
        self.car_counts = np.array([scene.runs.shape[1] for scene in scenes], np.int32)
        self.car_starts = _starts(self.car_counts)
        self.dropped = np.array([scene.dropped for scene in scenes])
        self.runs = _joined([s.runs for s in scenes])
        self._sizes = _joined([s.sizes for s in scenes])
        self.lines = Strips.of([scene.lines for scene in scenes], LINE_REACH)
        self.lanes = Strips.of([scene.lanes for scene in scenes], LANE_REACH)
        self._paths = _joined([scene.paths for scene in scenes], self.frames)
        self._path_starts = _starts(self.runs[1] - self.runs[0] + 1)
        crowds = np.array([np.pad(scene.crowd, (0, self.frames - len(scene.crowd))) for scene in scenes])
        self._crowd = int(crowds.max())
        self._frame_starts = _starts(crowds.ravel())
        self._traffic = _joined([scene.traffic for scene in scenes], self._crowd)
        lights = [np.pad(s.lights, ((0, 0), (0, self.frames - len(s.crowd)))) for s in scenes]
        self._lights = np.concatenate([*lights, np.zeros((1, self.frames), np.int8)])
        self._light_starts = _starts(map(len, lights))

    def run(self, car: Array) -> tuple[Array, Array]:
        """The first and the last frame of a car's log."""
        runs = jnp.asarray(self.runs)
        return runs[0, car], runs[1, car]

    def size(self, car: Array) -> tuple[Array, Array]:
        """Length and width."""
        sizes = jnp.asarray(self._sizes)
        return sizes[0, car], sizes[1, car]

    def logged(self, car: Array, frame: Array) -> Logged:
        """At `frame`, or at the nearer end of the log."""
        return Logged(*jnp.asarray(self._paths)[:, self._place(car, frame)])

    def path_from(self, car: Array, frame: Array) -> tuple[Array, Array]:
        """x and y [frames] of one car from `frame` on. Past the end of its log they are another's."""
        path = window(self._paths[:2], self._place(car, frame), self.frames)
        return path[0], path[1]

    def traffic(self, scene: Array, frame: Array) -> tuple[Boxes, Array, Array]:
        """The logged vehicles of a frame: their boxes, which car each is or -1, and which entries are vehicles."""
        row = scene * self.frames + jnp.minimum(frame, self.frames - 1)
        first, end = window(self._frame_starts, row, 2)
        table = window(self._traffic, first, self._crowd)
        car = jnp.where(table[5] < 0, -1, table[5].astype(jnp.int32) + jnp.asarray(self.car_starts)[scene])
        return Boxes(*table[:5]), car, jnp.arange(self._crowd) < end - first

    def light(self, scene: Array, number: Array, frame: Array) -> Array:
        """The state of one of a scene's lights; 0 for number -1."""
        row = jnp.where(number < 0, len(self._lights) - 1, jnp.asarray(self._light_starts)[scene] + number)
        return jnp.asarray(self._lights)[row, jnp.minimum(frame, self.frames - 1)]

    def _place(self, car: Array, frame: Array) -> Array:
        first, last = self.run(car)
        return jnp.asarray(self._path_starts)[car] + jnp.clip(frame, first, last) - first
