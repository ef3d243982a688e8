"""The map of a scenario: its lines and lanes as short segments, its lights, and where cars have to stop."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envs_native.driving.data.pickled import HUGE, MalformedScenario, Pickled, numbers, part, point
from envs_native.driving.data.vocabulary import NONE, Vocabulary
from envs_native.driving.polylines import arc_lengths, points_at

MAX_LINE_METRES = 1_000_000
SIGN = -1  # in place of a light's number
ONWARD = 15.0  # metres past a stop line, at which lanes that share it have parted


class Lane(NamedTuple):
    points: np.ndarray  # [count, 2] of its centre line, at most 2 m apart
    limit: float  # m/s; 0 if it is not known
    for_cars: bool


class Map(NamedTuple):
    lines: np.ndarray  # [5, segments] as in `Scene`, in any order
    lanes: np.ndarray  # likewise
    lights: np.ndarray
    stops: np.ndarray  # [6, stop lines] x, y, heading, its light or SIGN, and x and y further along its lane
    driven: list[Lane]  # those for cars


def read_map(scenario: Pickled, frames: int, origin: np.ndarray, vocabulary: Vocabulary) -> Map:
    lit, lights = _lights(scenario, frames, vocabulary)
    features = part(scenario, "map_features", "it")
    lines, lanes = _polylines(features, origin, vocabulary)
    numbered = {name: number for number, name in enumerate(lit)}
    segments = [_segments(lane.points, numbered.get(name, -1)) for name, lane in lanes.items()]
    stops = _stop_lines(lit, features, lanes, origin) if vocabulary.signs else []
    return Map(
        lines=np.concatenate([np.zeros((5, 0)), *lines], 1),
        lanes=np.concatenate([np.zeros((5, 0)), *segments], 1),
        lights=lights,
        stops=np.reshape(stops, (-1, 6)).T,
        driven=[lane for lane in lanes.values() if lane.for_cars],
    )


def _light_code(state: object, owner: str, vocabulary: Vocabulary) -> int:
    if vocabulary.strict and state is not None and str(state) not in vocabulary.lights:
        raise MalformedScenario(
            f"{owner} has the state {str(state)[:40]!r}, which is none of {', '.join(vocabulary.lights)}"
        )
    return vocabulary.lights.get(str(state), NONE)


def _lights(scenario: Pickled, frames: int, vocabulary: Vocabulary) -> tuple[dict[str, Pickled], np.ndarray]:
    """Each lit lane's light, and the states of those lights."""
    found = part(scenario, "dynamic_map_states", "it") if "dynamic_map_states" in scenario else {}
    lit = dict[str, Pickled]()
    codes = dict[str, list[int]]()
    for lane in found:
        light = part(found, lane, "dynamic_map_states")
        if str(light.get("type")) == "TRAFFIC_LIGHT":
            owner = f"the light of lane {str(lane)[:40]!r}"
            states = part(light, "state", owner).get("object_state")
            states = states.tolist() if isinstance(states, np.ndarray) else states
            if not isinstance(states, list | tuple) or len(states) != frames:
                raise MalformedScenario(f"{owner} should have an object_state for each of the {frames} frames")
            lit[str(lane)] = light
            codes[str(lane)] = [_light_code(state, owner, vocabulary) for state in states]
    return lit, np.array(list(codes.values()), np.int8).reshape(-1, frames)


def _polylines(
    features: Pickled, origin: np.ndarray, vocabulary: Vocabulary
) -> tuple[list[np.ndarray], dict[str, Lane]]:
    """The segments that side rays hit, and the lanes by name."""
    lines = []
    lanes = {}
    metres = 0.0
    for key in features:
        feature = part(features, key, "map_features")
        owner = f"map feature {str(key)[:40]!r}"
        kind = str(feature.get("type"))
        if not (kind.startswith("LANE_") or vocabulary.is_line(kind)) or "polyline" not in feature:
            continue
        points = numbers(feature, "polyline", owner)
        if points.size and (points.ndim != 2 or points.shape[1] < 2 or not (np.abs(points) < HUGE).all()):
            raise MalformedScenario(f"the polyline of {owner} should be rows of finite x and y")
        if points.size < 4:
            continue
        points = points[:, :2] - origin
        along = arc_lengths(points)
        metres += along[-1]
        if metres > MAX_LINE_METRES:
            raise MalformedScenario(f"its map has more than the limit of {MAX_LINE_METRES / 1000:,.0f} km of lines")
        if kind.startswith("LANE_"):
            marks = np.linspace(0, along[-1], int(along[-1] / 2) + 2)
            limit = _speed_limit(feature, owner) if vocabulary.signs else 0.0
            lanes[str(key)] = Lane(points_at(points, along, marks), limit, kind != "LANE_BIKE_LANE")
        else:
            points = points_at(points, along, np.arange(0, along[-1], 2.0)) if along[-1] > 4 else points
            lines.append(_segments(points, 0)[:, :-1:2] if "BROKEN" in kind else _segments(points, 1))
    return lines, lanes


def _speed_limit(lane: Pickled, owner: str) -> float:
    if lane.get("speed_limit_kmh") is None:
        return 0.0
    limit = numbers(lane, "speed_limit_kmh", owner)
    if limit.size != 1:
        raise MalformedScenario(f"the speed_limit_kmh of {owner} should be one number")
    return limit.item() / 3.6 if 0 < limit.item() < np.inf else 0.0


def _segments(points: np.ndarray, tag: int) -> np.ndarray:
    return np.vstack([points[:-1].T, np.diff(points, axis=0).T, np.full(len(points) - 1, tag)])


def _stop_lines(
    lit: Mapping[str, Pickled], features: Pickled, lanes: Mapping[str, Lane], origin: np.ndarray
) -> list[np.ndarray]:
    """A light's is at its stop point, or else where its lane begins. A sign's is at the nearer end of each lane."""
    stops = []
    for number, (name, light) in enumerate(lit.items()):
        if name in lanes:
            given = light.get("stop_point") is not None
            place = point(light, "stop_point", f"the light of lane {name[:40]!r}") - origin if given else None
            stops.append(_stop_line(lanes[name].points, place, number))
    for key, sign in features.items():
        if str(sign.get("type")) == "STOP_SIGN" and isinstance(sign.get("lane"), list | tuple | np.ndarray):
            for points in (lanes[name].points for name in map(str, np.ravel(sign["lane"])) if name in lanes):
                post = point(sign, "position", f"map feature {str(key)[:40]!r}") - origin
                ends = points[[0, -1]]
                stops.append(_stop_line(points, ends[np.linalg.norm(ends - post, axis=1).argmin()], SIGN))
    return stops


def _stop_line(lane: np.ndarray, place: np.ndarray | None, light: int) -> np.ndarray:
    at = 0 if place is None else int(np.linalg.norm(lane - place, axis=1).argmin())
    dx, dy = np.gradient(lane, axis=0)[at]
    along = arc_lengths(lane)
    return np.r_[lane[at], np.arctan2(dy, dx), light, points_at(lane, along, along[at] + ONWARD)]
