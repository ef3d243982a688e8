"""One ScenarioNet scenario as arrays: who drives, who is replayed, and the map."""

from typing import NamedTuple

import numpy as np

from envs_native.driving import strips
from envs_native.driving.data import planner
from envs_native.driving.data.maps import SIGN, read_map
from envs_native.driving.data.pickled import MalformedScenario, Pickled, numbers, part
from envs_native.driving.data.tracks import Track, log_velocity, read_tracks, traffic_table
from envs_native.driving.data.vocabulary import LATEST, VEHICLE, VOCABULARIES
from envs_native.driving.vehicle import DT

MAX_FRAMES = 1_000
MIN_STEPS = 30
MIN_TRAVEL = 5.0
LANE_TOLERANCE = 3.0
RULES = ("short", "parked", "off_lane")
SIDE_RANGE = 8.0
LINE_REACH = SIDE_RANGE + 2  # each reach includes half of the longest segment
LANE_REACH = LANE_TOLERANCE + 1
LINE_MARGIN = 60.0  # each margin is the metres of map that is kept around the cars' logs
LANE_MARGIN = 300.0


class Scene(NamedTuple):
    """Tables have a column for each item. Positions are from where the recording car starts."""

    name: np.ndarray  # [] text
    runs: np.ndarray  # [2, cars] first and last frame of each eligible car
    sizes: np.ndarray  # [2, cars] length, width
    paths: np.ndarray  # [4, frames of all runs] x, y, heading, speed
    traffic: np.ndarray  # [10, road users of all frames] x, y, heading, length, width, car or -1, kind, track, vx, vy
    crowd: np.ndarray  # [frames] how many of those belong to each frame
    lines: np.ndarray  # [5, segments] x, y, dx, dy, and 1 if it is solid; in the order of `strips`
    lanes: np.ndarray  # [5, segments] x, y, dx, dy, and its light or -1; likewise
    lights: np.ndarray  # [lights, frames] 0 none, 1 go, 2 caution, 3 stop
    stop_lines: np.ndarray  # [4, those with a light] x, y, heading, light
    routes: np.ndarray  # [cars, ...] `Route.points`
    route_facts: np.ndarray  # [cars, ...] `Route.facts`
    dropped: np.ndarray  # [RULES] vehicles that are not eligible, by the first rule that they fail


def parse_scene(scenario: Pickled, name: str, reader_version: int = LATEST) -> Scene:
    """Raises MalformedScenario. `scenario` is left as it is."""
    frames = _frame_count(scenario)
    vocabulary = VOCABULARIES[reader_version]
    tracks = read_tracks(scenario, frames, vocabulary)
    recorder = str(part(scenario, "metadata", "it").get("sdc_id"))
    recorder_first = sorted(tracks, key=lambda track: track.name != recorder)
    origin = recorder_first[0].poses[0, :2] if tracks else np.zeros(2)
    tracks = [track._replace(poses=track.poses - [*origin, 0]) for track in tracks]
    road = read_map(scenario, frames, origin, vocabulary)

    vehicles = [track for track in tracks if track.kind == VEHICLE]
    failures = [_failed_rule(track, road.lanes) for track in vehicles]
    cars = [track for track, rule in zip(vehicles, failures, strict=True) if rule is None]
    cars.sort(key=lambda car: (car.frames[0], -car.run, car.name))
    paths = np.concatenate([np.zeros((4, 0)), *(_path(car) for car in cars)], 1)
    if np.abs(paths[:2]).max(initial=0) > strips.EXTENT - LANE_MARGIN:
        raise MalformedScenario(
            f"a car drives more than {strips.EXTENT - LANE_MARGIN:,.0f} m from the recording car's start"
        )
    traffic, crowd = traffic_table(tracks, [car.name for car in cars], frames)
    plan = planner.Planner(road.driven, road.stops).route
    routes = [plan(complex(*car.poses[0, :2]), car.poses[0, 2], complex(*car.poses[car.run - 1, :2])) for car in cars]
    return Scene(
        name=np.array(name),
        runs=np.array([[car.frames[0], car.frames[car.run - 1]] for car in cars], np.int32).reshape(-1, 2).T,
        sizes=np.array([car.size for car in cars], np.float32).reshape(-1, 2).T,
        paths=paths.astype(np.float32),
        traffic=traffic,
        crowd=crowd,
        lines=strips.ordered(_around(road.lines, paths, LINE_MARGIN), LINE_REACH),
        lanes=strips.ordered(_around(road.lanes, paths, LANE_MARGIN), LANE_REACH),
        lights=road.lights,
        stop_lines=road.stops[:4, road.stops[3] != SIGN].astype(np.float32),
        routes=np.array([route.points for route in routes], np.float32),
        route_facts=np.array([route.facts for route in routes], np.float32),
        dropped=np.array([failures.count(rule) for rule in RULES], np.int32),
    )


def _frame_count(scenario: Pickled) -> int:
    metadata = part(scenario, "metadata", "it")
    frames = scenario.get("length")
    if not isinstance(frames, int | np.integer) or not 2 <= frames <= MAX_FRAMES:
        raise MalformedScenario(
            f"its length should be a number of frames from 2 to {MAX_FRAMES:,}, not {str(frames)[:40]}"
        )
    if "ts" in metadata and (times := numbers(metadata, "ts", "its metadata").ravel()).size > 1:
        interval = np.median(np.diff(times))
        if not abs(interval - DT) < DT / 10:
            raise MalformedScenario(f"its frames are {interval:.3g} s apart, and should be {DT} s")
    return int(frames)


def _failed_rule(track: Track, lanes: np.ndarray) -> str | None:
    start = track.poses[0, :2]
    goal = track.poses[track.run - 1, :2]
    if track.run - 1 < MIN_STEPS:
        return "short"
    if np.linalg.norm(goal - start) < MIN_TRAVEL:
        return "parked"
    return "off_lane" if strips.squared_distance(lanes, *start).min(initial=np.inf) > LANE_TOLERANCE**2 else None


def _path(car: Track) -> np.ndarray:
    poses = car.poses[: car.run]
    return np.vstack([poses.T, np.linalg.norm(log_velocity(poses[:, :2]), axis=1)])


def _around(segments: np.ndarray, paths: np.ndarray, margin: float) -> np.ndarray:
    low = paths[:2].min(1, initial=np.inf) - margin
    high = paths[:2].max(1, initial=-np.inf) + margin
    starts = segments[:2].T
    return segments[:, ((starts > low) & (starts < high)).all(1)]
