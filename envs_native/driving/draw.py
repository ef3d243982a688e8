"""A scene from above: the driven cars against their logs."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from envs_native.driving.data.scene import Scene
from envs_native.driving.data.vocabulary import VEHICLE
from envs_native.driving.state import DrivingState
from envs_native.driving.vehicle import DT
from envs_native.rendering import save_episode

DRIVEN = "#0072b2"
LOGGED = "#e69f00"
REPLAYED = "#8a8a8a"
PERSON = "#7b3294"
COLLISION = "#cc0033"
ROAD = "#ececec"
LIGHTS = np.array([ROAD, "#bfe5c8", "#f7e7ad", "#f5c4c4"])
MARGIN = 12.0
INCHES = 7.4
LANE_WIDTH = 3.8
GIF_FRAMES = 100


def draw_episode(scene: Scene, states: DrivingState, path: Path, title: str) -> None:
    picture = _ScenePlot(scene, states, title)
    save_episode(picture.figure, picture.show, len(states.frame) - 1, path, GIF_FRAMES)


class _ScenePlot:
    def __init__(self, scene: Scene, states: DrivingState, title: str) -> None:
        self._scene = scene
        count = int((np.asarray(states.cast.car[0]) >= 0).sum())
        self._poses = np.stack(states.cars[:3], -1)[:, :count]
        self._colliding = np.asarray(states.colliding)[:, :count]
        self._collided = np.asarray(states.collided)[:, :count]
        self._first, self._last = scene.runs[:, :count]
        self._logs = np.split(scene.paths[:2].T, np.cumsum(scene.runs[1] - scene.runs[0] + 1))[:count]
        self._frames = np.split(scene.traffic.T, np.cumsum(scene.crowd))

        low = scene.paths[:2].min(1) - MARGIN
        high = scene.paths[:2].max(1) + MARGIN
        half = np.maximum(high - low, 0.6 * (high - low).max()) / 2
        left, bottom = (low + high) / 2 - half
        right, top = (low + high) / 2 + half
        size = INCHES * half / half.max()
        whole = np.maximum(size, [6.2, 0]) + np.array([1.0, 1.65])
        self.figure = Figure(figsize=tuple(whole), dpi=90)
        corner = np.array([(whole[0] - size[0]) / 2 + 0.25, 0.9])
        axes = self._axes = self.figure.add_axes((*corner / whole, *size / whole))
        axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="x (m)", ylabel="y (m)")
        self.figure.suptitle(title, parse_math=False, y=1 - 0.12 / whole[1])

        width = LANE_WIDTH * 72 * INCHES / (2 * half.max())
        self._lit = scene.lanes[:, scene.lanes[4] >= 0]
        self._lights = LineCollection(_ends(self._lit), linewidths=0.8 * width)
        self._trails = LineCollection([], colors=DRIVEN, linewidths=1.0)
        self._boxes = PolyCollection([], linewidths=0.9, zorder=3)
        for collection in (
            LineCollection(_ends(scene.lanes), colors=ROAD, linewidths=width, capstyle="round"),
            self._lights,
            LineCollection(_ends(scene.lines), colors="#b0b0b0", linewidths=0.5),
            LineCollection(self._logs, colors=LOGGED, linewidths=1.2),
            self._trails,
            self._boxes,
        ):
            axes.add_collection(collection, autolim=False)
        (self._people,) = axes.plot([], [], "o", color=PERSON, ms=3, zorder=4, label="pedestrian, cyclist")
        (self._marks,) = axes.plot([], [], "x", color=COLLISION, ms=7, mew=1.8, zorder=4, label="first collision")
        handles: list[Artist] = [
            Line2D([], [], color=DRIVEN, label="driven"),
            Line2D([], [], color=LOGGED, label="its log"),
        ]
        handles += [Patch(color=REPLAYED, label="replayed"), self._people, self._marks]
        self.figure.legend(handles=handles, loc="lower center", ncols=5, frameon=False, fontsize=9, columnspacing=1.2)

    def show(self, step: int, moving: bool) -> None:
        """A PNG shows each car where it left the scene, beside its goal."""
        cars = np.flatnonzero(self._first <= step)
        until = np.minimum(self._last, step)
        trails = [self._poses[self._first[car] : until[car] + 1, car, :2] for car in cars]
        self._trails.set_segments(trails)
        shown = cars[self._last[cars] >= step] if moving else cars
        everybody = self._frames[step]
        vehicles = everybody[everybody[:, 6] == VEHICLE]
        self._people.set_data(*everybody[everybody[:, 6] != VEHICLE, :2].T)
        count = len(self._first)
        replayed = vehicles[(vehicles[:, 5] < 0) | (vehicles[:, 5] >= count), :5]
        frames = {car: self._frames[until[car]] for car in shown}
        logged = [rows[rows[:, 5] == car][0, :5] for car, rows in frames.items()]
        driven = [np.r_[self._poses[until[car], car], self._scene.sizes[:, car]] for car in shown]
        colours = [COLLISION if moving and self._colliding[step, car] else DRIVEN for car in shown]
        self._boxes.set_verts([_corners(*box) for box in (*replayed, *driven, *logged)])
        self._boxes.set_facecolor([*[REPLAYED] * len(replayed), *colours, *["none"] * len(logged)])
        self._boxes.set_edgecolor([*["none"] * (len(replayed) + len(driven)), *[LOGGED] * len(logged)])
        self._lights.set_color(list(LIGHTS[self._scene.lights[self._lit[4].astype(int), step] * moving]))
        crashed = np.flatnonzero(self._collided[step])
        self._marks.set_data(*self._poses[self._collided.argmax(0)[crashed], crashed, :2].T)
        errors = [
            np.linalg.norm(trail - self._logs[car][: len(trail)], axis=1)[1:].mean()
            for car, trail in zip(cars, trails, strict=True)
            if len(trail) > 1
        ]
        figures = f"{step * DT:.1f} s    ADE {np.mean(errors or 0):.2f} m    collided: {len(crashed)} of {count}"
        self._axes.set_title(f"{str(self._scene.name)[-40:]}    {figures}", fontsize=9, parse_math=False)


def _ends(segments: np.ndarray) -> list[np.ndarray]:
    return list(np.stack([segments[:2].T, (segments[:2] + segments[2:4]).T], 1))


def _corners(x: float, y: float, heading: float, length: float, width: float) -> np.ndarray:
    corners = (length * np.array([1, 1, -1, -1]) + 1j * width * np.array([1, -1, -1, 1])) / 2 * np.exp(1j * heading)
    return np.c_[x + corners.real, y + corners.imag]
