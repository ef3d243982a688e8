"""From the earth to the plane in which the airspace is flown, and back."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from envs_native.settings import InputError

if TYPE_CHECKING:
    import pyproj

EARTH_METRES = 6_371_000  # the radius of BlueSky's sphere
METRES_PER_NM = 1852.0
MAX_RADIUS = 2000.0  # NM from the centre, where the map stretches by 8%


@cache
def sphere() -> "pyproj.Geod":
    import pyproj  # here, since most commands need no map

    return pyproj.Geod(a=EARTH_METRES, b=EARTH_METRES)


@dataclass(frozen=True)
class Projection:
    """Stereographic, so angles are true, in NM east and north of a centre. A *position* is [latitude, longitude]."""

    latitude: float = 0.0
    longitude: float = 0.0

    @classmethod
    def around(cls, positions: np.ndarray) -> "Projection":
        """Centred on `positions` [P, 2], which may lie on both sides of the date line."""
        latitude, longitude = np.radians(positions).T
        x, y, z = np.mean(
            [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1
        )
        found = cls(*np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).round(2).tolist())
        radii = np.linalg.norm(found.to_plane(positions), axis=-1)
        if not radii.max() <= MAX_RADIUS:
            latitude, longitude = positions[radii.argmax()]
            raise InputError(
                f"the position {latitude:g}, {longitude:g} is more than {MAX_RADIUS:,.0f} NM from the middle of the "
                f"traffic, at {found}. Is it a mistake? If not, cut the traffic to a region."
            )
        return found

    def __str__(self) -> str:
        return (
            f"{abs(self.latitude):.1f}°{'NS'[self.latitude < 0]} {abs(self.longitude):.1f}°{'EW'[self.longitude < 0]}"
        )

    def to_plane(self, positions: ArrayLike) -> np.ndarray:
        latitude, longitude = np.moveaxis(np.asarray(positions, float), -1, 0)
        return np.stack(self._map(longitude, latitude), -1) / METRES_PER_NM

    def to_earth(self, points: ArrayLike) -> np.ndarray:
        x, y = np.moveaxis(np.asarray(points, float) * METRES_PER_NM, -1, 0)
        return np.stack(self._map(x, y, inverse=True)[::-1], -1)

    def to_true(self, directions: ArrayLike, positions: np.ndarray) -> np.ndarray:
        """Vectors [P, 2] of the plane, as degrees clockwise from true north at `positions` [P, 2]."""
        x, y = np.asarray(directions, float).T
        return (np.degrees(np.arctan2(x, y)) + self._convergence(positions)) % 360

    def from_true(self, degrees: ArrayLike, positions: np.ndarray) -> np.ndarray:
        """The reverse, as unit vectors."""
        angle = np.radians(np.asarray(degrees, float) - self._convergence(positions))
        return np.stack([np.sin(angle), np.cos(angle)], -1)

    def _convergence(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self._map.get_factors(positions[:, 1], positions[:, 0]).meridian_convergence)

    @cached_property
    def _map(self) -> "pyproj.Proj":
        import pyproj

        return pyproj.Proj(proj="stere", lat_0=self.latitude, lon_0=self.longitude, R=EARTH_METRES)
