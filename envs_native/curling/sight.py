"""Finding stones in rasters. Only submissions need this, so it is plain numpy."""

from collections.abc import Sequence

import numpy as np

from envs_native.curling import sheet
from envs_native.curling.pilot import LOOK_HEADINGS

GRAIN = 1.0  # a stone may seem this much larger than it is


def locate(rasters: Sequence[np.ndarray], lookout: float) -> tuple[np.ndarray, np.ndarray]:
    """`cluster`, for a raster at each of `LOOK_HEADINGS`."""
    place = np.array([sheet.SPAWN[0], lookout])
    return cluster([(rasters[view], place, heading) for view, heading in enumerate(LOOK_HEADINGS)])


def cluster(views: Sequence[tuple[np.ndarray, np.ndarray, float]]) -> tuple[np.ndarray, np.ndarray]:
    """The position [8, 2] and the owner [8], or -1, of the stones in rasters, each with its place and heading."""
    position = np.zeros((sheet.STONES, 2))
    owner = np.full(sheet.STONES, -1)
    for team, paint in enumerate(sheet.PAINT):
        points = []
        for raster, place, heading in views:
            rows, columns = np.nonzero(np.asarray(raster) == paint)
            ahead = sheet.FARTHEST - sheet.CELL * rows
            aside = sheet.WIDEST - sheet.CELL * columns
            cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
            points.append(np.outer(ahead, [cos, sin]) + np.outer(aside, [sin, -cos]) + place)
        for slot, centre in enumerate(_discs(np.concatenate(points)), team * sheet.STONES_PER_TEAM):
            position[slot] = centre
            owner[slot] = team
    return position, owner


def _discs(points: np.ndarray) -> np.ndarray:
    """Cover the points with discs, the fullest first, and give the mean of the points that are nearest to each."""
    steps = np.arange(-sheet.RADIUS, sheet.RADIUS + 1)
    around = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    left = points
    centres: list[np.ndarray] = []
    while len(left) and len(centres) < sheet.STONES_PER_TEAM:
        # The outermost point lies on the rim of its stone, so a disc that holds it cannot straddle two.
        rim = left[np.linalg.norm(left - left.mean(0), axis=-1).argmax()]
        tried = rim + around[np.linalg.norm(around, axis=-1) <= sheet.RADIUS]
        squared = (tried**2).sum(-1)[:, None] + (left**2).sum(-1) - 2 * tried @ left.T
        inside = squared <= (sheet.RADIUS + GRAIN) ** 2
        fullest = inside[inside.sum(-1).argmax()]
        centres.append(left[fullest].mean(0))
        left = left[~fullest]
    if not centres:
        return np.zeros((0, 2))
    for _ in range(3):
        nearest = np.linalg.norm(points[:, None] - centres, axis=-1).argmin(-1)
        centres = [points[nearest == disc].mean(0) for disc in np.unique(nearest)]
    return np.array(centres)
