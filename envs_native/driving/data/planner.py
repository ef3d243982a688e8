"""Each car's route: the shortest way along the lanes from its start to its goal. It reads nothing else of the log.

Datasets differ in how they connect their lanes, if they do. So points of lanes are joined by their geometry alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from envs_native.driving.data.maps import Lane
from envs_native.driving.polylines import as_complex

POINTS = 64  # of a route, evenly spaced
STOPS = 4  # the stop lines that a route keeps
BEYOND = 30.0  # metres that a route goes straight on past its goal
NO_STOP = 1e4  # how far along a route its unused stop lines are
LINK = 6.0  # metres within which points are joined, which reaches the next lane
MAX_LINKS = 24  # of each point
APPROACH = 30.0  # metres that a route may go off the lanes, at its start or its end
SIDEWAYS_COST = 3.0  # of a metre across the lanes, in metres along them
LANE_CHANGE = 14.0  # metres; the deviation of the Gaussian over which a step to the side is spread
STOP_REACH = 2.0  # metres to the side of a route within which a stop line is on it


class Route(NamedTuple):
    points: np.ndarray  # [4, POINTS] x, y, heading, curvature
    facts: np.ndarray  # [2 + 2 STOPS] spacing, speed limit or 0; how far along each stop line is; its light or SIGN


class Planner:
    """Points and directions are complex numbers."""

    def __init__(self, lanes: Sequence[Lane], stops: np.ndarray) -> None:
        self._stops = stops
        lines = [as_complex(lane.points) for lane in lanes]
        self._points = np.concatenate([np.zeros(0, complex), *(line[:-1] for line in lines)])
        self._ways = _unit(np.concatenate([np.zeros(0, complex), *map(np.diff, lines)]))
        self._limits = np.repeat([lane.limit for lane in lanes], [len(line) - 1 for line in lines])
        places = np.c_[self._points.real, self._points.imag]
        near = KDTree(places).query(places, MAX_LINKS, distance_upper_bound=LINK)[1]
        tail, column = np.nonzero(near < len(places))
        head = near[tail, column]
        step = (self._points[head] - self._points[tail]) / _unit(self._ways[tail] + self._ways[head])
        turn = np.abs(np.angle(self._ways[head] / self._ways[tail]))
        joined = (step.real > 0.1) & (turn < 0.8)
        self._heads = head[joined]
        self._rows = np.searchsorted(tail[joined], np.arange(len(places) + 1))
        self._forward = (np.abs(step) + turn)[joined]
        self._sideways = np.abs(step.imag)[joined]

    def route(self, start: complex, heading: float, goal: complex) -> Route:
        way = np.exp(1j * heading)
        path = self._path(start, way, goal)
        ways = np.r_[way, self._ways[path]]
        line = _smoothed(np.r_[start, self._points[path], goal], np.r_[ways, ways[-1]])
        line = np.r_[line, line[-1] + _unit(line[-1] - line[max(-4, -len(line))]) * np.arange(1, BEYOND + 1)]
        along = _along(line)
        headings = np.unwrap(np.angle(np.gradient(line)))
        curvature = gaussian_filter1d(np.gradient(headings), 2.0, mode="nearest")
        marks = np.linspace(0, along[-1], POINTS)
        points = [np.interp(marks, along, row) for row in (line.real, line.imag, headings, curvature)]
        limit = np.median(self._limits[path]) if len(path) else 0.0
        return Route(np.array(points), np.r_[marks[1], limit, self._stops_on(line, along, headings).ravel()])

    def _path(self, start: complex, way: complex, goal: complex) -> np.ndarray:
        """The points that are passed; none, if the lanes lead nowhere near."""
        count = len(self._points)
        joining = self._approach(self._points - start, _unit(way + self._ways))
        joining += 10 * np.abs(np.angle(self._ways / way)) ** 2
        first = np.flatnonzero(np.isfinite(joining))
        # When a car changes lanes is not known, and halfway is the least wrong.
        off_centre = np.abs(self._points[self._heads] - (start + goal) / 2) / (np.abs(goal - start) + 1)
        costs = self._forward + self._sideways * SIDEWAYS_COST * (1 + off_centre * (self._sideways > 1))
        heads = np.r_[self._heads, first].astype(np.int32)
        rows = np.r_[self._rows, len(heads)].astype(np.int32)
        most = 3 * np.abs(goal - start) + 100
        graph = csr_array((np.r_[costs, joining[first]], heads, rows), shape=(count + 1, count + 1))
        reached, before = dijkstra(graph, indices=count, return_predecessors=True, limit=most)
        total = np.r_[reached[:count] + self._approach(goal - self._points, self._ways), most]
        path = [int(total.argmin())]
        while path[-1] != count:
            path.append(before[path[-1]])
        return np.array(path[-2::-1], int)

    @staticmethod
    def _approach(step: np.ndarray, way: np.ndarray) -> np.ndarray:
        """The cost of a `step` off the lanes by a car that faces `way`."""
        step = step / way
        cost = 2 * np.abs(step) + SIDEWAYS_COST * np.abs(step.imag) + 1e-3
        return np.where((step.real > 0) & (np.abs(step) < APPROACH), cost, np.inf)

    def _stops_on(self, line: np.ndarray, along: np.ndarray, headings: np.ndarray) -> np.ndarray:
        """[2, STOPS] Of lanes that part at one stop line, the one that stays nearest to the route counts."""
        x, y, heading, light, onward_x, onward_y = self._stops
        distance = np.abs(line - (x + 1j * y)[:, None])
        at = distance.argmin(1)
        parting = np.abs(line - (onward_x + 1j * onward_y)[:, None]).min(1)
        crossed = (distance.min(1) < STOP_REACH) & (np.cos(heading - headings[at]) > 0.7)
        exact = along[at] + ((x + 1j * y - line[at]) * np.exp(-1j * headings[at])).real
        kept: list[tuple[float, float]] = []
        for stop in sorted(np.flatnonzero(crossed), key=parting.__getitem__):
            if all(abs(exact[stop] - other) > 5 for other, _ in kept):
                kept.append((exact[stop], light[stop]))
        return np.array([*sorted(kept), *[(NO_STOP, -1.0)] * STOPS][:STOPS]).T


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(vectors))


def _along(line: np.ndarray) -> np.ndarray:
    return np.r_[0.0, np.abs(np.diff(line)).cumsum()]


def _smoothed(corners: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Points about a metre apart, with the same ends. Steps to the side are spread out far more than bends are."""
    middle = _unit(ways[:-1] + ways[1:])
    aside = np.r_[0, (1j * middle * (np.diff(corners) / middle).imag).cumsum()]
    along = _along(corners)
    marks = np.linspace(0, along[-1], int(along[-1]) + 2)
    line = _blurred(np.interp(marks, along, corners - aside), 1.5) + _blurred(
        np.interp(marks, along, aside), LANE_CHANGE
    )
    along = _along(line)
    return np.interp(np.linspace(0, along[-1], int(along[-1]) + 2), along, line)


def _blurred(line: np.ndarray, deviation: float) -> np.ndarray:
    margin = int(4 * deviation) + 1
    return gaussian_filter1d(np.pad(line, margin, "reflect", reflect_type="odd"), deviation)[margin:-margin]
