"""Polylines [points, 2], in numpy."""

import numpy as np


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.r_[0.0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]


def points_at(points: np.ndarray, along: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The places on a polyline that lie `marks` along it."""
    return np.stack([np.interp(marks, along, column) for column in points.T], -1)


def as_complex(points: np.ndarray) -> np.ndarray:
    """x + iy of `points` [..., 2 or more]. Dividing by a unit number then turns an offset into that frame."""
    return points[..., 0] + 1j * points[..., 1]
