"""Planes as (a, b, c, d) with a unit normal, where ax + by + cz + d is zero on the plane."""

from typing import Any

import numpy as np

from pointfill.errors import PointfillError


def parse_vector(value: Any, name: str, length: int = 3) -> np.ndarray:
    """Convert the argument `name` to `length` finite float64 numbers."""
    try:
        vector = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        vector = np.empty(0)
    if vector.shape != (length,) or not np.isfinite(vector).all():
        shown = vector.ravel()[:9].tolist() if vector.size else repr(value)[:60]
        raise PointfillError(f"{name} must be {length} finite numbers, got {shown}")
    return vector


def parse_direction(value: Any, name: str, length: int = 3) -> np.ndarray:
    """As `parse_vector`, scaled so that the first three numbers have unit length."""
    vector = parse_vector(value, name, length)
    if not vector[:3].any():
        raise PointfillError(f"{name} has no direction, got {vector.tolist()}")
    vector = vector / np.abs(vector[:3]).max()
    return vector / np.linalg.norm(vector[:3])


def compute_plane_distances(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the signed distances of (..., 3) points from a plane."""
    return points @ plane[:3] + plane[3]


def fit_plane(points: np.ndarray) -> np.ndarray:
    """Return the least-squares plane, with a normal of either sign."""
    center = np.ones(len(points)) @ points / len(points)
    offsets = points - center
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    return np.array([*normal, -normal @ center])
