"""One ScenarioNet scenario as arrays: who drives, who is replayed, and the map. All of it is numpy."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from envs_native.driving import strips
from envs_native.driving.vehicle import DT
from envs_native.driving.vocabulary import LATEST, NONE, OBJECTS, VOCABULARIES, Vocabulary

MAX_FRAMES = 1_000
MAX_TRACKS = 5_000
MAX_LINE_METRES = 1_000_000
MIN_STEPS = 30
MIN_TRAVEL = 5.0
LANE_TOLERANCE = 3.0
RULES = ("short", "parked", "off_lane")
SIDE_RANGE = 8.0
LINE_REACH = SIDE_RANGE + 2  # each reach includes half of the longest segment
LANE_REACH = LANE_TOLERANCE + 1
LINE_MARGIN = 60.0  # each margin is the metres of map that is kept around the cars' logs
LANE_MARGIN = 300.0
Pickled = Mapping[Any, Any]  # a dict from a scenario file, not yet checked


class MalformedScenario(ValueError):
    """A scenario cannot be parsed. The caller adds the file's name."""


class Scene(NamedTuple):
    """Tables have a column for each item. Positions are from where the recording car starts."""

    name: np.ndarray  # [] text
    runs: np.ndarray  # [2, cars] first and last frame of each eligible car
    sizes: np.ndarray  # [2, cars] length, width
    paths: np.ndarray  # [4, frames of all runs] x, y, heading, speed
    traffic: np.ndarray  # [6, vehicles of all frames] x, y, heading, length, width, and which car it is or -1
    crowd: np.ndarray  # [frames] how many of those belong to each frame
    lines: np.ndarray  # [5, segments] x, y, dx, dy, and 1 if it is solid; in the order of `strips`
    lanes: np.ndarray  # [5, segments] x, y, dx, dy, and its light or -1; likewise
    lights: np.ndarray  # [lights, frames] 0 none, 1 go, 2 caution, 3 stop
    dropped: np.ndarray  # [RULES] vehicles that are not eligible, by the first rule that they fail


class _Track(NamedTuple):
    name: str
    frames: np.ndarray  # those that are valid
    poses: np.ndarray  # [those frames, 3]
    size: np.ndarray
    run: int  # how many of them are unbroken from the first


def log_velocity(positions: np.ndarray) -> np.ndarray:
    """Of `positions` [frames, 2], over two frames to either side where there are any."""
    frames = np.arange(len(positions))
    low = np.maximum(frames - 2, 0)
    high = np.minimum(frames + 2, frames[-1])
    return (positions[high] - positions[low]) / (np.maximum(high - low, 1) * DT)[:, None]


def parse_scene(scenario: Pickled, name: str, reader_version: int = LATEST) -> Scene:
    """Raises Malformed. `scenario` is left as it is."""
    frames = _frame_count(scenario)
    vocabulary = VOCABULARIES[reader_version]
    found = _part(scenario, "tracks", "it")
    if len(found) > MAX_TRACKS:
        raise MalformedScenario(f"it has {len(found):,} tracks, and the limit is {MAX_TRACKS:,}")
    tracks = [_track(str(key), found[key], frames) for key in found if _is_vehicle(found, key, vocabulary)]
    tracks = [track for track in tracks if track.run]
    recorder = str(_part(scenario, "metadata", "it").get("sdc_id"))
    recorder_first = sorted(tracks, key=lambda track: track.name != recorder)
    origin = recorder_first[0].poses[0, :2] if tracks else np.zeros(2)
    tracks = [track._replace(poses=track.poses - [*origin, 0]) for track in tracks]
    lit, lights = _lights(scenario, frames, vocabulary)
    lines, lanes = _map(_part(scenario, "map_features", "it"), origin, lit, vocabulary)

    failures = [_failed_rule(track, lanes) for track in tracks]
    cars = [track for track, rule in zip(tracks, failures, strict=True) if rule is None]
    cars.sort(key=lambda car: (car.frames[0], -car.run, car.name))
    paths = np.concatenate([np.zeros((4, 0)), *(_path(car) for car in cars)], 1)
    if np.abs(paths[:2]).max(initial=0) > strips.EXTENT - LANE_MARGIN:
        raise MalformedScenario(
            f"a car drives more than {strips.EXTENT - LANE_MARGIN:,.0f} m from the recording car's start"
        )
    traffic, crowd = _traffic(tracks, [car.name for car in cars], frames)
    return Scene(
        name=np.array(name),
        runs=np.array([[car.frames[0], car.frames[car.run - 1]] for car in cars], np.int32).reshape(-1, 2).T,
        sizes=np.array([car.size for car in cars], np.float32).reshape(-1, 2).T,
        paths=paths.astype(np.float32),
        traffic=traffic,
        crowd=crowd,
        lines=strips.ordered(_around(lines, paths, LINE_MARGIN), LINE_REACH),
        lanes=strips.ordered(_around(lanes, paths, LANE_MARGIN), LANE_REACH),
        lights=lights,
        dropped=np.array([failures.count(rule) for rule in RULES], np.int32),
    )


def _part(whole: Pickled, key: Hashable, owner: str) -> Pickled:
    if not isinstance(whole.get(key), Mapping):
        raise MalformedScenario(f"this is no ScenarioNet scenario: {owner} has no dict under {str(key)[:40]!r}")
    return whole[key]


def _numbers(whole: Pickled, key: str, owner: str) -> np.ndarray:
    try:
        return np.asarray(whole[key], np.float64)
    except KeyError:
        raise MalformedScenario(f"{owner} has no {key}") from None
    except (TypeError, ValueError, OverflowError):
        raise MalformedScenario(f"the {key} of {owner} is not an array of numbers") from None


def _frame_count(scenario: Pickled) -> int:
    metadata = _part(scenario, "metadata", "it")
    frames = scenario.get("length")
    if not isinstance(frames, int | np.integer) or not 2 <= frames <= MAX_FRAMES:
        raise MalformedScenario(
            f"its length should be a number of frames from 2 to {MAX_FRAMES:,}, not {str(frames)[:40]}"
        )
    if "ts" in metadata and (times := _numbers(metadata, "ts", "its metadata").ravel()).size > 1:
        interval = np.median(np.diff(times))
        if not abs(interval - DT) < DT / 10:
            raise MalformedScenario(f"its frames are {interval:.3g} s apart, and should be {DT} s")
    return int(frames)


def _is_vehicle(tracks: Pickled, key: Hashable, vocabulary: Vocabulary) -> bool:
    kind = str(_part(tracks, key, "tracks").get("type"))
    if vocabulary.strict and kind not in OBJECTS:
        raise MalformedScenario(
            f"track {str(key)[:40]!r} has the type {kind[:40]!r}, which is none of {', '.join(OBJECTS)}"
        )
    return kind == "VEHICLE"


def _track(name: str, track: Pickled, frames: int) -> _Track:
    owner = f"track {name[:40]!r}"
    state = _part(track, "state", owner)
    columns = []
    for key, width in (("valid", 1), ("position", 2), ("heading", 1), ("length", 1), ("width", 1)):
        values = _numbers(state, key, owner)
        if values.shape[:1] != (frames,) or values.size < frames * width:
            raise MalformedScenario(f"the {key} of {owner} has shape {values.shape}, and the scene has {frames} frames")
        columns.append(values.reshape(frames, -1)[:, :width])
    valid = np.flatnonzero(columns[0] > 0)
    rows = np.concatenate(columns[1:], 1)[valid]
    if not (np.abs(rows) < 1e8).all():
        raise MalformedScenario(f"{owner} holds NaN or a huge number in a valid frame")
    size = np.sort(np.median(rows[:, 3:], 0))[::-1] if len(valid) else np.zeros(2)  # nuScenes may swap them
    if size[1] <= 0:  # never seen, or with no body to be sensed
        return _Track(name, valid, rows[:, :3], size, 0)
    rows[:, 2] = (rows[:, 2] + np.pi) % (2 * np.pi) - np.pi
    unbroken = valid - valid[0] == np.arange(len(valid))
    return _Track(name, valid, rows[:, :3], size, int(unbroken.sum()))


def _failed_rule(track: _Track, lanes: np.ndarray) -> str | None:
    start = track.poses[0, :2]
    goal = track.poses[track.run - 1, :2]
    if track.run - 1 < MIN_STEPS:
        return "short"
    if np.linalg.norm(goal - start) < MIN_TRAVEL:
        return "parked"
    return "off_lane" if strips.squared_distance(lanes, *start).min(initial=np.inf) > LANE_TOLERANCE**2 else None


def _path(car: _Track) -> np.ndarray:
    poses = car.poses[: car.run]
    return np.vstack([poses.T, np.linalg.norm(log_velocity(poses[:, :2]), axis=1)])


def _traffic(tracks: list[_Track], cars: list[str], frames: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = {name: number for number, name in enumerate(cars)}
    rows = [
        np.c_[track.poses, np.tile([*track.size, numbers.get(track.name, -1)], (len(track.frames), 1))]
        for track in tracks
    ]
    when = np.concatenate([np.zeros(0, int), *(track.frames for track in tracks)])
    table = np.concatenate([np.zeros((0, 6)), *rows])[when.argsort(kind="stable")].T
    return table.astype(np.float32), np.bincount(when, minlength=frames).astype(np.int32)


def _light_code(state: object, owner: str, vocabulary: Vocabulary) -> int:
    if vocabulary.strict and state is not None and str(state) not in vocabulary.lights:
        raise MalformedScenario(
            f"{owner} has the state {str(state)[:40]!r}, which is none of {', '.join(vocabulary.lights)}"
        )
    return vocabulary.lights.get(str(state), NONE)


def _lights(scenario: Pickled, frames: int, vocabulary: Vocabulary) -> tuple[dict[str, int], np.ndarray]:
    """The number of each lit lane's light, and the lights' states."""
    found = _part(scenario, "dynamic_map_states", "it") if "dynamic_map_states" in scenario else {}
    lit = dict[str, int]()
    codes = list[list[int]]()
    for lane in found:
        light = _part(found, lane, "dynamic_map_states")
        if str(light.get("type")) == "TRAFFIC_LIGHT":
            owner = f"the light of lane {str(lane)[:40]!r}"
            states = _part(light, "state", owner).get("object_state")
            states = states.tolist() if isinstance(states, np.ndarray) else states
            if not isinstance(states, list | tuple) or len(states) != frames:
                raise MalformedScenario(f"{owner} should have an object_state for each of the {frames} frames")
            lit[str(lane)] = len(codes)
            codes.append([_light_code(state, owner, vocabulary) for state in states])
    return lit, np.array(codes, np.int8).reshape(-1, frames)


def _map(
    features: Pickled, origin: np.ndarray, lit: Mapping[str, int], vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """The segments that side rays hit, and those of the lanes' centre lines."""
    lines = [np.zeros((5, 0))]
    lanes = [np.zeros((5, 0))]
    metres = 0.0
    for key in features:
        feature = _part(features, key, "map_features")
        owner = f"map feature {str(key)[:40]!r}"
        kind = str(feature.get("type"))
        if not (kind.startswith("LANE_") or vocabulary.is_line(kind)) or "polyline" not in feature:
            continue
        points = _numbers(feature, "polyline", owner)
        if points.size and (points.ndim != 2 or points.shape[1] < 2 or not (np.abs(points) < 1e8).all()):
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
            lanes.append(_segments(points_at(points, along, marks), lit.get(str(key), -1)))
        else:
            points = points_at(points, along, np.arange(0, along[-1], 2.0)) if along[-1] > 4 else points
            lines.append(_segments(points, 0)[:, :-1:2] if "BROKEN" in kind else _segments(points, 1))
    return np.concatenate(lines, 1), np.concatenate(lanes, 1)


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.r_[0.0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]


def points_at(points: np.ndarray, along: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The places on a polyline that lie `marks` along it."""
    return np.stack([np.interp(marks, along, column) for column in points.T], -1)


def _segments(points: np.ndarray, tag: int) -> np.ndarray:
    return np.vstack([points[:-1].T, np.diff(points, axis=0).T, np.full(len(points) - 1, tag)])


def _around(segments: np.ndarray, paths: np.ndarray, margin: float) -> np.ndarray:
    low = paths[:2].min(1, initial=np.inf) - margin
    high = paths[:2].max(1, initial=-np.inf) + margin
    starts = segments[:2].T
    return segments[:, ((starts > low) & (starts < high)).all(1)]
