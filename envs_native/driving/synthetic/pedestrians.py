"""The pedestrians of synthetic scenes. They cross the road in the gaps that the drivers leave."""

import numpy as np

from envs_native.driving.polylines import as_complex
from envs_native.driving.vehicle import DT

SIZE = (0.8, 0.8)
TRIES = 24
MOST = 4
CLEARANCE = 1.5  # metres from every vehicle's box
WALK = 12.0  # metres that one is seen for


def crossings(
    position: np.ndarray, heading: np.ndarray, valid: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each one's position, heading and validity, from those of the vehicles [frames, vehicles] and their `sizes`."""
    cars = as_complex(position)
    ways = np.exp(1j * heading)
    seen = np.argwhere(valid)
    time = np.arange(len(cars)) * DT
    found = []
    for frame, car in rng.permutation(seen)[:TRIES]:
        across = ways[frame, car] * 1j * rng.choice([-1, 1])
        walked = rng.uniform(1.0, 1.7) * (time - time[frame])
        path = cars[frame, car] + ways[frame, car] * rng.uniform(5, 30) + across * walked
        walking = np.abs(walked) < WALK / 2
        offset = (path[:, None] - cars) / ways
        gap = np.maximum(np.abs(offset.real) - sizes[:, 0] / 2, np.abs(offset.imag) - sizes[:, 1] / 2)
        if gap[walking[:, None] & valid].min() > CLEARANCE:
            found.append((np.c_[path.real, path.imag], np.full(len(time), np.angle(across)), walking))
    return found[:MOST]
