"""Arithmetic on (N, 3) arrays. NumPy loops over such short rows several times too slowly."""

import numpy as np

from pointfill.ops.jit import kernel

_ZERO, _IDENTITY = np.zeros(3), np.eye(3)


def transform_points(
    points: np.ndarray,
    matrix: np.ndarray = _IDENTITY,
    *,
    origin: np.ndarray = _ZERO,
    shift: np.ndarray = _ZERO,
    dtype: type = np.float32,
) -> np.ndarray:
    """`(points - origin) @ matrix + shift`, computed in float64."""
    terms = np.empty((5, 3))
    terms[:3], terms[3], terms[4] = matrix, origin, shift
    transformed: np.ndarray = np.empty(points.shape, dtype)
    packed = points if points.flags.carray else points.copy()
    _transform_rows(packed.reshape(-1, 3), terms, transformed.reshape(-1, 3))
    return transformed


def compute_centroid(points: np.ndarray) -> np.ndarray:
    return np.ones(len(points), points.dtype) @ points / len(points)


def compute_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum corner of the bounding box of (..., 3) points."""
    coordinates = np.ascontiguousarray(points.reshape(-1, 3).T)
    return coordinates.min(axis=1), coordinates.max(axis=1)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the lengths of (..., 3) vectors."""
    return np.asarray(np.sqrt(np.square(vectors) @ np.ones(3, vectors.dtype)))


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale (..., 3) vectors to unit length. Zero vectors stay zero."""
    return np.asarray(vectors / (compute_norms(vectors)[..., None] + 1e-30))


def cross_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross` of arrays with one number of dimensions, without its checks."""
    (x, y, z), (u, v, w) = a.T, b.T
    return np.array([y * w - z * v, z * u - x * w, x * v - y * u]).T


def is_inside_cube(points: np.ndarray, half_side: float) -> np.ndarray:
    """(N,) mask of the points that are within `half_side` of zero along every axis."""
    x, y, z = (np.abs(points) < half_side).T
    return x & y & z


@kernel
def _transform_rows(points: np.ndarray, terms: np.ndarray, transformed: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0] - terms[3, 0], points[i, 1] - terms[3, 1], points[i, 2] - terms[3, 2]
        for k in range(3):
            transformed[i, k] = x * terms[0, k] + y * terms[1, k] + z * terms[2, k] + terms[4, k]
