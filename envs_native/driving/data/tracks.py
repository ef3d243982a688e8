"""The road users of a scenario."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from envs_native.driving.data.pickled import HUGE, MalformedScenario, Pickled, numbers, part
from envs_native.driving.data.vocabulary import OBJECTS, Vocabulary
from envs_native.driving.vehicle import DT

MAX_TRACKS = 5_000


class Track(NamedTuple):
    name: str
    kind: int
    frames: np.ndarray  # those that are valid
    poses: np.ndarray  # [those frames, 3]
    size: np.ndarray
    run: int  # how many of them are unbroken from the first


def read_tracks(scenario: Pickled, frames: int, vocabulary: Vocabulary) -> list[Track]:
    """Those that are ever seen and have a size; the vehicles first."""
    found = part(scenario, "tracks", "it")
    if len(found) > MAX_TRACKS:
        raise MalformedScenario(f"it has {len(found):,} tracks, and the limit is {MAX_TRACKS:,}")
    kinds = {key: _kind(found, key, vocabulary) for key in found}
    tracks = [_track(str(key), kind, found[key], frames) for key, kind in kinds.items() if kind is not None]
    return sorted((track for track in tracks if track.run), key=lambda track: track.kind)


def log_velocity(positions: np.ndarray) -> np.ndarray:
    """Of `positions` [frames, 2], over two frames to either side where there are any."""
    frames = np.arange(len(positions))
    low = np.maximum(frames - 2, 0)
    high = np.minimum(frames + 2, frames[-1])
    return (positions[high] - positions[low]) / (np.maximum(high - low, 1) * DT)[:, None]


def traffic_table(tracks: Sequence[Track], cars: Sequence[str], frames: int) -> tuple[np.ndarray, np.ndarray]:
    """`Scene.traffic` and `Scene.crowd`."""
    numbered = {name: number for number, name in enumerate(cars)}
    rows = [np.zeros((0, 10))]
    for number, track in enumerate(tracks):
        facts = [*track.size, numbered.get(track.name, -1), track.kind, number]
        rows.append(np.c_[track.poses, np.tile(facts, (len(track.frames), 1)), _seen_velocity(track)])
    when = np.concatenate([np.zeros(0, int), *(track.frames for track in tracks)])
    table = np.concatenate(rows)[when.argsort(kind="stable")].T
    return table.astype(np.float32), np.bincount(when, minlength=frames).astype(np.int32)


def _seen_velocity(track: Track) -> np.ndarray:
    """Over the last three frames, as a sensor has it. A track's first frame has that of its first step."""
    now = np.arange(len(track.frames))
    low = np.maximum(now - 3, 0)
    high = np.minimum(np.maximum(now, 1), now[-1])
    seconds = np.maximum(track.frames[high] - track.frames[low], 1) * DT
    return (track.poses[high, :2] - track.poses[low, :2]) / seconds[:, None]


def _kind(tracks: Pickled, key: Hashable, vocabulary: Vocabulary) -> int | None:
    kind = str(part(tracks, key, "tracks").get("type"))
    if vocabulary.strict and kind not in OBJECTS:
        raise MalformedScenario(
            f"track {str(key)[:40]!r} has the type {kind[:40]!r}, which is none of {', '.join(OBJECTS)}"
        )
    return vocabulary.road_users.get(kind)


def _track(name: str, kind: int, track: Pickled, frames: int) -> Track:
    owner = f"track {name[:40]!r}"
    state = part(track, "state", owner)
    columns = []
    for key, width in (("valid", 1), ("position", 2), ("heading", 1), ("length", 1), ("width", 1)):
        values = numbers(state, key, owner)
        if values.shape[:1] != (frames,) or values.size < frames * width:
            raise MalformedScenario(f"the {key} of {owner} has shape {values.shape}, and the scene has {frames} frames")
        columns.append(values.reshape(frames, -1)[:, :width])
    valid = np.flatnonzero(columns[0] > 0)
    rows = np.concatenate(columns[1:], 1)[valid]
    if not (np.abs(rows) < HUGE).all():
        raise MalformedScenario(f"{owner} holds NaN or a huge number in a valid frame")
    size = np.sort(np.median(rows[:, 3:], 0))[::-1] if len(valid) else np.zeros(2)  # nuScenes may swap them
    if size[1] <= 0:  # never seen, or with no body to be sensed
        return Track(name, kind, valid, rows[:, :3], size, 0)
    rows[:, 2] = (rows[:, 2] + np.pi) % (2 * np.pi) - np.pi
    unbroken = valid - valid[0] == np.arange(len(valid))
    return Track(name, kind, valid, rows[:, :3], size, int(unbroken.sum()))
