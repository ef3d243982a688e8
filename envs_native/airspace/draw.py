"""Pictures of an episode: all tracks in a PNG, or the traffic in motion in a GIF."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from envs_native.airspace import geometry as geo
from envs_native.airspace.files.projection import Projection
from envs_native.airspace.tracks import Loss, Track
from envs_native.rendering import save_episode

CRUISE_COLOUR = "#7fa6c9"
ALERT_COLOUR = "#e69f00"
CONFLICT_COLOUR = "#d1232a"
INK = "#333333"
GRID = "#cccccc"
LEVEL_COLOURS = LinearSegmentedColormap.from_list("levels", ["#8fd3a8", "#3d9bc4", "#3b2a8c"])
MAX_LABELS = 60
TRAIL = 25  # steps of track behind each aircraft, in a GIF of flights that come and go


def draw_episode(
    tracks: Sequence[Track],
    losses: Sequence[Loss],
    frame: float | Projection,
    names: Sequence[str],
    path: Path,
    title: str,
) -> None:
    """`frame` is half the side of the square to show, or the map that the traffic is on."""
    picture = _TrafficPlot(tracks, losses, frame, names, title)
    save_episode(picture.figure, picture.show, max(track.steps[-1] for track in tracks), path)


class _TrafficPlot:
    """The map, and under it, if there are several levels, the altitudes over time."""

    def __init__(
        self,
        tracks: Sequence[Track],
        losses: Sequence[Loss],
        frame: float | Projection,
        names: Sequence[str],
        title: str,
    ) -> None:
        self._tracks = tracks
        self._losses = losses
        self._steps = np.concatenate([track.steps[1:] for track in tracks])  # at whose end each segment has been flown
        self._segments = _segments([track.points for track in tracks])
        self._alerts = np.concatenate([track.statuses[:-1] == geo.ALERT for track in tracks])
        self._come_and_go = len(tracks) > len({track.slot for track in tracks})
        minutes = [np.append(track.entry / 60, track.steps[1:] * geo.STEP_MINUTES) for track in tracks]
        self._profiles = _segments(
            [np.c_[own, track.altitudes / 100] for own, track in zip(minutes, tracks, strict=True)]
        )
        levels = self._profiles[..., 1]
        has_levels = np.ptp(levels) > 0
        scale = Normalize(levels.min(), levels.max())
        cruising = LEVEL_COLOURS(scale(levels.mean(1))) if has_levels else to_rgba(CRUISE_COLOUR)
        self._colours = np.where(self._alerts[:, None], to_rgba(ALERT_COLOUR), cruising)

        self.figure = Figure(figsize=(6.6, 9.0 if has_levels else 7.3), dpi=90, layout="constrained")
        self.figure.suptitle(title, parse_math=False)
        panels = self.figure.subplots(1 + has_levels, squeeze=False, height_ratios=[3.4, 1][: 1 + has_levels])[:, 0]
        axes = self._axes = panels[0]
        _draw_background(axes, tracks, frame, names)
        width = 1.4 if len(tracks) <= 200 else 0.6
        self._lines = [panel.add_collection(LineCollection([], linewidths=width, capstyle="round")) for panel in panels]
        self._marks = [
            panel.plot([], [], "x", color=CONFLICT_COLOUR, ms=7, mew=1.8, zorder=4, label="separation lost")[0]
            for panel in panels
        ]
        # Two of these discs touch just when separation is lost.
        self._discs = EllipseCollection(
            geo.SEPARATION, geo.SEPARATION, 0, units="xy", offsets=np.empty((0, 2)), offset_transform=axes.transData
        )
        axes.add_collection(self._discs).set_zorder(3)
        if has_levels:
            limits = {"xlim": (0, self._profiles[..., 0].max()), "ylim": (levels.min() - 5, levels.max() + 5)}
            panels[1].set(xlabel="minutes", ylabel="flight level", **limits)
            panels[1].spines[["top", "right"]].set_visible(False)
        cruise = Line2D([], [], color=CRUISE_COLOUR, label="cruise, by level" if has_levels else "cruise")
        handles = [cruise, Line2D([], [], color=ALERT_COLOUR, label="alert"), *axes.get_legend_handles_labels()[0]]
        self.figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False, columnspacing=1.0)

    def show(self, step: int, moving: bool) -> None:
        flown = self._steps <= step
        recent = flown & (self._steps > step - TRAIL) if moving and self._come_and_go else flown
        for lines, segments, shown in zip(self._lines, (self._segments, self._profiles), (recent, flown), strict=False):
            order = np.flatnonzero(shown)[np.argsort(self._alerts[shown], kind="stable")]  # alerts on top
            lines.set(segments=list(segments[order]), color=self._colours[order])
        now = (self._steps == step) & moving
        self._discs.set_offsets(self._segments[now, 1])
        self._discs.set_facecolor(list(np.where(self._alerts[now], ALERT_COLOUR, INK)))
        losses = [loss for loss in self._losses if loss.step <= step]
        spots = (
            [loss.point for loss in losses],
            [(loss.step * geo.STEP_MINUTES, loss.altitude / 100) for loss in losses],
        )
        for marks, points in zip(self._marks, spots, strict=False):
            marks.set_data(*np.array(points).reshape(-1, 2).T)
        ends = [track.statuses[-1] for track in self._tracks if track.steps[-1] <= step]
        self._axes.set_title(
            f"{step * geo.STEP_MINUTES:.0f} min    pairs that lost separation: {len(losses)}    "
            f"arrived: {ends.count(geo.ARRIVED)} of {len(self._tracks)}    exited: {ends.count(geo.EXITED)}",
            fontsize=10,
        )


def _segments(lines: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in lines])


def _draw_background(axes: Axes, tracks: Sequence[Track], frame: float | Projection, names: Sequence[str]) -> None:
    starts = np.array([track.points[0] for track in tracks])
    goals = np.array([track.goal for track in tracks])
    points = np.concatenate([goals, *(track.points for track in tracks)])
    axes.set_aspect("equal")
    axes.spines[:].set_visible(False)
    if isinstance(frame, Projection):
        _draw_graticule(axes, frame, (points.min(0) + points.max(0)) / 2, 0.54 * np.ptp(points, axis=0).max())
    else:
        half = 1.04 * max(frame, np.abs(points).max())
        axes.set(xlim=(-half, half), ylim=(-half, half), xlabel="x (NM)", ylabel="y (NM)")
        axes.plot(frame * np.array([-1, 1, 1, -1, -1]), frame * np.array([-1, -1, 1, 1, -1]), color="#999999", lw=0.8)
    size = 1.0 if len(tracks) <= 200 else 0.4
    axes.plot(*starts.T, "o", color=INK, mfc="white", ms=4 * size, mew=size, zorder=2.5, label="start")
    axes.plot(*goals.T, "s", color=INK, ms=3 * size, mew=0, zorder=2.5, label="goal")
    for track in tracks if names and len(tracks) <= MAX_LABELS else ():
        axes.annotate(
            names[track.number][:20], track.points[0], (4, 4), textcoords="offset points", fontsize=7, parse_math=False
        )


def _draw_graticule(axes: Axes, projection: Projection, centre: np.ndarray, half: float) -> None:
    """Parallels and meridians, each named where it meets the left or the lower edge."""
    x, y = np.linspace(centre - half, centre + half, 60).T
    axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), xlabel=f"{2 * half:.0f} NM across")
    latitudes, longitudes = np.moveaxis(projection.to_earth(np.stack(np.meshgrid(x, y), -1)), -1, 0)
    longitudes = (
        projection.longitude + (longitudes - projection.longitude + 180) % 360 - 180
    )  # no jump at the date line
    for degrees, edge, along, axis, sides in (
        (latitudes, latitudes[:, 0], y, axes.yaxis, "NS"),
        (longitudes, longitudes[0], x, axes.xaxis, "EW"),
    ):
        levels = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(degrees.min(), degrees.max()))
        axes.contour(x, y, degrees, levels, colors=GRID, linewidths=0.6, linestyles="solid", zorder=0)
        named = levels[(levels > edge[0]) & (levels < edge[-1])]
        labels = [f"{abs(value):g}°{sides[int(value < 0)]}" for value in ((named + 180) % 360 - 180).round(6)]
        axis.set_ticks(np.interp(named, edge, along), labels)
