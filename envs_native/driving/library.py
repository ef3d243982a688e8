"""Many scenes as a few flat tables, which compiled code reads in windows of a fixed size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native.api import AnyArray
from envs_native.driving.data.scene import LANE_REACH, LINE_REACH, Scene
from envs_native.driving.strips import STATIC, Strips, joined, slice_width, starts, window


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


class Traffic(NamedTuple):
    """Road users. Every leaf is [entries]."""

    boxes: Boxes
    vx: Array
    vy: Array
    kind: Array
    real: Array  # the entry holds one


class Size(NamedTuple):
    """What a scene needs of a library."""

    frames: int
    crowd: int  # road users in one frame
    line_width: int
    lane_width: int
    cars: int  # from here on, columns or rows of its tables
    paths: int
    traffic: int
    lines: int
    lanes: int
    lights: int
    stop_lines: int

    @classmethod
    def of(cls, scene: Scene) -> Self:
        widths = slice_width(scene.lines, LINE_REACH), slice_width(scene.lanes, LANE_REACH)
        columns = (table.shape[1] for table in (scene.runs, scene.paths, scene.traffic, scene.lines, scene.lanes))
        lengths = *columns, len(scene.lights), scene.stop_lines.shape[1]
        return cls(len(scene.crowd), int(scene.crowd.max()), *widths, *lengths)


class Capacity(NamedTuple):
    """Libraries of one capacity have the same shapes, and so share their compiled programs."""

    scenes: int
    largest: Size  # no scene exceeds it
    total: Size  # nor do all together


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Library:
    """Cars are numbered through all scenes. The tables are built in numpy, which starts no device."""

    largest: Size = field(metadata=STATIC)
    car_starts: AnyArray  # [scenes + 1]
    dropped: AnyArray
    runs: AnyArray
    sizes: AnyArray
    routes: AnyArray
    route_facts: AnyArray
    paths: AnyArray
    path_starts: AnyArray
    crowds: AnyArray
    frame_starts: AnyArray
    lines: Strips
    lanes: Strips
    lights: AnyArray
    light_starts: AnyArray
    stop_lines: AnyArray
    stop_starts: AnyArray

    @classmethod
    def of(cls, scenes: Sequence[Scene], capacity: Capacity) -> Self:
        count, largest, total = capacity
        frames = largest.frames
        segments = np.zeros((5, 0), np.float32)
        blank = scenes[0]._replace(
            runs=segments[:2], crowd=np.zeros(0, np.int32), lines=segments, lanes=segments, stop_lines=segments[:4]
        )
        padded = [*scenes, *[blank] * (count - len(scenes))]

        def of_cars(tables: list[np.ndarray]) -> np.ndarray:
            """An empty slot reads the last row, so that is a real car's."""
            return np.concatenate(tables).take(np.arange(total.cars), 0, mode="clip")

        runs = of_cars([scene.runs.T for scene in scenes]).T
        car_starts = starts(scene.runs.shape[1] for scene in padded)
        lights = [np.pad(scene.lights, ((0, 0), (0, frames - len(scene.crowd)))).T for scene in scenes]
        lines = largest.line_width, largest.lines, total.lines
        lanes = largest.lane_width, largest.lanes, total.lanes
        return cls(
            largest=largest,
            car_starts=car_starts,
            dropped=joined([scene.dropped[:, None] for scene in scenes], count).T,
            runs=runs,
            sizes=of_cars([scene.sizes.T for scene in scenes]).T,
            routes=of_cars([scene.routes for scene in scenes]),
            route_facts=of_cars([scene.route_facts for scene in scenes]),
            paths=joined([scene.paths for scene in scenes], total.paths + frames),
            path_starts=of_cars([starts(runs[1] - runs[0] + 1)[: car_starts[-1]]]),
            crowds=joined([scene.traffic for scene in scenes], total.traffic + largest.crowd),
            frame_starts=np.r_[0, np.cumsum([joined([scene.crowd], frames) for scene in padded])].astype(np.int32),
            lines=Strips.of([scene.lines for scene in padded], LINE_REACH, *lines),
            lanes=Strips.of([scene.lanes for scene in padded], LANE_REACH, *lanes),
            lights=joined(lights, total.lights + 1).T,
            light_starts=joined([starts(len(scene.lights) for scene in scenes)], count + 1),
            stop_lines=joined([scene.stop_lines for scene in scenes], total.stop_lines + largest.stop_lines + 1),
            stop_starts=starts(scene.stop_lines.shape[1] for scene in padded),
        )

    @property
    def frames(self) -> int:
        return self.largest.frames

    def cars(self, scene: Array) -> tuple[Array, Array]:
        """The number of a scene's first car, and how many it has."""
        first, end = window(self.car_starts, scene, 2)
        return first, end - first

    def run(self, car: Array) -> tuple[Array, Array]:
        """The first and the last frame of a car's log."""
        runs = jnp.asarray(self.runs)
        return runs[0, car], runs[1, car]

    def size(self, car: Array) -> tuple[Array, Array]:
        """Length and width."""
        sizes = jnp.asarray(self.sizes)
        return sizes[0, car], sizes[1, car]

    def route(self, car: Array) -> tuple[Array, Array]:
        """`Route.points` and `Route.facts`."""
        return jnp.asarray(self.routes)[car], jnp.asarray(self.route_facts)[car]

    def logged(self, car: Array, frame: Array) -> Logged:
        """At `frame`, or at the nearer end of the log."""
        return Logged(*jnp.asarray(self.paths)[:, self._place(car, frame)])

    def path_from(self, car: Array, frame: Array) -> tuple[Array, Array]:
        """x and y [frames] of one car from `frame` on. Past the end of its log they are another's."""
        path = window(self.paths, self._place(car, frame), self.frames)
        return path[0], path[1]

    def traffic(self, scene: Array, frame: Array) -> tuple[Traffic, Array, Array]:
        """The logged road users of a frame, which car each is or -1, and the number of its track."""
        row = scene * self.frames + jnp.minimum(frame, self.frames - 1)
        first, end = window(self.frame_starts, row, 2)
        *box, own, kind, track, vx, vy = window(self.crowds, first, self.largest.crowd)
        car = jnp.where(own < 0, -1, own.astype(jnp.int32) + self.cars(scene)[0])
        return Traffic(Boxes(*box), vx, vy, kind, jnp.arange(self.largest.crowd) < end - first), car, track

    def light(self, scene: Array, number: Array, frame: Array) -> Array:
        """The state of one of a scene's lights; 0 for number -1."""
        row = jnp.where(number < 0, len(self.lights) - 1, jnp.asarray(self.light_starts)[scene] + number)
        return jnp.asarray(self.lights)[row, jnp.minimum(frame, self.frames - 1)]

    def lit_stops(self, scene: Array, frame: Array) -> tuple[Array, Array, Array, Array]:
        """x, y and heading of a scene's stop lines, and the state of their lights; 0 in the entries that hold none."""
        first, end = window(self.stop_starts, scene, 2)
        x, y, heading, light = window(self.stop_lines, first, self.largest.stop_lines + 1)
        number = jnp.where(jnp.arange(len(x)) < end - first, light.astype(jnp.int32), -1)
        return x, y, heading, self.light(scene, number, frame)

    def _place(self, car: Array, frame: Array) -> Array:
        first, last = self.run(car)
        return jnp.asarray(self.path_starts)[car] + jnp.clip(frame, first, last) - first
