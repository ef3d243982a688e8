"""Pictures of an episode: all tracks in a PNG, or the traffic in motion in a GIF."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from envs_native.airspace import geometry as geo
from envs_native.airspace.config import AirspaceConfig
from envs_native.airspace.rules import ALERT, ARRIVED, EXITED, AirspaceState
from envs_native.rendering import save_episode

CRUISE_COLOUR = "#7fa6c9"
ALERT_COLOUR = "#e69f00"
CONFLICT_COLOUR = "#d1232a"
INK = "#333333"
MAX_LABELS = 60


def draw_episode(
    states: AirspaceState, config: AirspaceConfig, path: Path, title: str, names: Sequence[str] | None
) -> None:
    """`states` is stacked over time, from the reset to the last step."""
    picture = _TrafficPlot(states, config, title, names)
    save_episode(picture.figure, picture.show, len(states.position) - 1, path)


class _TrafficPlot:
    def __init__(self, states: AirspaceState, config: AirspaceConfig, title: str, names: Sequence[str] | None) -> None:
        self._position = np.asarray(states.position)
        self._status = np.asarray(states.status)
        self._flying = np.asarray(states.flying)
        self._spots = _loss_spots(states, config.loss_radius)

        self.figure = Figure(figsize=(6.6, 7.3), dpi=90)
        axes = self._axes = self.figure.add_axes((0.11, 0.125, 0.86, 0.78))
        self.figure.suptitle(title, parse_math=False, y=0.98)
        _draw_background(axes, np.asarray(states.start[0]), np.asarray(states.goal[0]), config.size, names)
        self._tracks = LineCollection([], linewidths=1.4, capstyle="round")
        # Two of these discs touch just when separation is lost.
        self._discs = EllipseCollection(
            geo.SEPARATION, geo.SEPARATION, 0, units="xy", offsets=np.empty((0, 2)), offset_transform=axes.transData
        )
        axes.add_collection(self._tracks)
        axes.add_collection(self._discs)
        self._discs.set_zorder(3)
        (self._marks,) = axes.plot([], [], "x", color=CONFLICT_COLOUR, ms=7, mew=1.8, zorder=4, label="separation lost")
        lines = [Line2D([], [], color=CRUISE_COLOUR, label="cruise"), Line2D([], [], color=ALERT_COLOUR, label="alert")]
        handles = lines + axes.get_legend_handles_labels()[0]
        self.figure.legend(handles=handles, loc="lower center", ncols=5, frameon=False, columnspacing=1.2)

    def show(self, step: int, moving: bool) -> None:
        flew = self._flying[:step]
        segments = np.stack([self._position[:step], self._position[1 : step + 1]], 2)
        self._tracks.set_segments(list(segments[flew]))
        self._tracks.set_color(list(np.where(self._status[:step][flew] == ALERT, ALERT_COLOUR, CRUISE_COLOUR)))
        shown = self._flying[step] & moving
        self._discs.set_offsets(self._position[step][shown])
        self._discs.set_facecolor(list(np.where(self._status[step][shown] == ALERT, ALERT_COLOUR, INK)))
        spots = np.concatenate(self._spots[: step + 1])
        self._marks.set_data(*spots.T)
        status = self._status[step]
        self._axes.set_title(
            f"{step * geo.STEP_MINUTES:.0f} min    pairs under 5 NM: {len(spots)}    "
            f"arrived: {(status == ARRIVED).sum()} of {len(status)}    exited: {(status == EXITED).sum()}",
            fontsize=10,
        )


def _draw_background(axes: Axes, start: np.ndarray, goal: np.ndarray, size: float, names: Sequence[str] | None) -> None:
    axes.set(xlim=(-1.04 * size, 1.04 * size), ylim=(-1.04 * size, 1.04 * size), aspect="equal")
    axes.set(xlabel="x (NM)", ylabel="y (NM)")
    axes.spines[:].set_visible(False)
    axes.plot(size * np.array([-1, 1, 1, -1, -1]), size * np.array([-1, -1, 1, 1, -1]), color="#999999", lw=0.8)
    axes.plot(*start.T, "o", color=INK, mfc="white", ms=4, zorder=2.5, label="start")
    axes.plot(*goal.T, "s", color=INK, ms=3, zorder=2.5, label="goal")
    if names and len(names) <= MAX_LABELS:
        for name, place in zip(names, start, strict=True):
            axes.annotate(name[:20], place, (4, 4), textcoords="offset points", fontsize=7, parse_math=False)


def _loss_spots(states: AirspaceState, radius: float) -> list[np.ndarray]:
    """For each step, the midpoints [pairs, 2] of the pairs that first lost separation in its course."""
    position = np.asarray(states.position)
    spots = []
    before = np.False_
    for place, closest in zip(position, np.asarray(states.tally.closest), strict=True):
        lost = np.triu(closest[:, : len(place)] <= radius**2, 1)
        first, second = np.nonzero(lost & ~before)
        spots.append((place[first] + place[second]) / 2)
        before = lost
    return spots
