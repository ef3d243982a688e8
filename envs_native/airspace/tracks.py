"""The states of an episode as one track for each flight, for pictures and for export."""

from typing import NamedTuple

import numpy as np

from envs_native.airspace import geometry as geo
from envs_native.airspace.enroute import separation
from envs_native.airspace.enroute.state import EnrouteState
from envs_native.airspace.flat.rules import AirspaceState


class Track(NamedTuple):
    """Its arrays have an entry for its start, and one for the end of each step that it flew in."""

    number: int  # of the flight
    slot: int
    entry: int  # seconds
    steps: np.ndarray  # of the states; the first is the last before or at its entry
    points: np.ndarray  # [P, 2] NM
    altitudes: np.ndarray
    statuses: np.ndarray
    goal: np.ndarray


class Loss(NamedTuple):
    """A pair's first loss of separation."""

    step: int  # at whose end it had happened
    numbers: tuple[int, int]
    point: np.ndarray
    altitude: float


def tracks_of(states: AirspaceState | EnrouteState) -> list[Track]:
    """`states` is stacked over time, from the reset to the last step. The tracks are in the order of their numbers."""
    numbers, entries, altitudes = _flights(states)
    moving = np.asarray(states.moving if isinstance(states, EnrouteState) else states.flying)[:-1]
    position, status, start, goal = map(np.asarray, (states.position, states.status, states.start, states.goal))
    tracks = []
    for slot in range(moving.shape[1]):
        for number in np.unique(numbers[:-1, slot][moving[:, slot]]).tolist():
            flew = np.flatnonzero(moving[:, slot] & (numbers[:-1, slot] == number))
            steps = np.append(flew, flew[-1] + 1)
            first = steps[0], slot
            points = np.concatenate([start[first][None], position[steps[1:], slot]])
            own = altitudes[steps, slot], status[steps, slot]
            tracks.append(Track(number, slot, int(entries[first]), steps, points, *own, goal[first]))
    return sorted(tracks, key=lambda track: track.number)


def losses_of(states: AirspaceState | EnrouteState, radius: float) -> list[Loss]:
    """`radius` is that within which the flat world counts one."""
    numbers, _, altitudes = _flights(states)
    position = np.asarray(states.position)
    losses = []
    for step in range(1, len(position)):
        fresh = _lost(states, step, radius) & ~_lost(states, step - 1, radius)
        for pair in np.argwhere(np.triu(fresh)):
            first, second = numbers[step, pair].tolist()
            losses.append(Loss(step, (first, second), position[step, pair].mean(0), altitudes[step, pair].mean()))
    return losses


def _flights(states: AirspaceState | EnrouteState) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number, the entry and the altitude [time, N] of the flight in each slot."""
    if isinstance(states, EnrouteState):
        return np.asarray(states.flights.number), np.asarray(states.flights.entry), np.asarray(states.altitude)
    zeros = np.zeros(states.status.shape, int)
    return zeros + np.arange(zeros.shape[1]), zeros, zeros + geo.LEVEL


def _lost(states: AirspaceState | EnrouteState, step: int, radius: float) -> np.ndarray:
    """[N, N] the pairs that have lost separation by then."""
    count = states.status.shape[1]
    if isinstance(states, EnrouteState):
        words = np.ascontiguousarray(np.asarray(states.marks[step]).T, "<u4")
        return np.unpackbits(words.view(np.uint8), axis=1, count=count, bitorder="little") > 0
    return np.asarray(states.tally.closest[step])[:, :count] <= radius**2


def closest(one: Track, other: Track, step: int) -> tuple[float, float]:
    """NM and ft between two flights where, from that step on, they are nearest while not 1,000 ft apart."""
    seconds = [np.append(track.entry, track.steps[1:] * geo.STEP_SECONDS) for track in (one, other)]
    moments = np.arange(max(one.entry, other.entry, (step - 1) * geo.STEP_SECONDS), min(own[-1] for own in seconds) + 1)
    first, second = (
        np.array([np.interp(moments, own, values) for values in (*track.points.T, track.altitudes)])
        for own, track in zip(seconds, (one, other), strict=True)
    )
    miles = np.hypot(*(first - second)[:2])
    feet = np.abs(first - second)[2]
    at = np.lexsort([miles, np.maximum(feet, separation.VERTICAL)])[0]
    return float(miles[at]), float(feet[at])
