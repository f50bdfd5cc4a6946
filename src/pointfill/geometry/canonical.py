"""Subsampling that is invariant to the points' order, pose and unit."""

import numpy as np

from pointfill.geometry.filtering import hash_rows
from pointfill.geometry.local_frame import LocalFrame
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.vector_math import compute_centroid, transform_points

_CORE_FRACTION = 0.9
"""Of the points. Those nearest to the centroid define the frame, so outliers have no effect."""
_CELLS_PER_UNIT = 2**13
"""Points are hashed by cell. Cells are far finer than a scan, and far coarser than float32."""


def fit_canonical_frame(points: np.ndarray) -> LocalFrame:
    """Return the principal axes of (N, 3) finite points, scaled to the diameter of their core."""
    center = compute_centroid(points)
    for _ in range(2):
        offsets = transform_points(points, origin=center, dtype=np.float64)
        squared = np.square(offsets) @ np.ones(3)
        squared_radius = compute_quantile(squared, _CORE_FRACTION)
        offsets = offsets.compress(squared <= (1 + 1e-5) * squared_radius, axis=0)
        center = center + compute_centroid(offsets)
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    projected = offsets @ axes
    signs = np.where(compute_centroid(projected * np.abs(projected)) < 0, -1, 1)
    return LocalFrame(center, (axes * signs).T, 2 * squared_radius**0.5 or 1.0)


def quantize_points(points: np.ndarray, frame: LocalFrame) -> np.ndarray:
    """Return float32 coordinates in `frame`, rounded so that rounding errors rarely change them."""
    scale = frame.axes.T * (_CELLS_PER_UNIT / frame.size)
    cells = np.rint(transform_points(points, scale, origin=frame.origin, dtype=np.float64))
    return np.asarray(cells / _CELLS_PER_UNIT, np.float32)


def sample_canonical_indices(points: np.ndarray, frame: LocalFrame, count: int) -> np.ndarray:
    """Return the indices of at most `count` distinct points, in a pseudorandom order.

    The order is that of a hash of each point's coordinates in `frame`.
    """
    hashes = hash_rows(quantize_points(points, frame))
    # The smallest hashes nearly always hold enough distinct points, which avoids sorting all.
    for fraction in min(1.25 * count / len(points), 1), 1:
        candidates = np.flatnonzero(hashes <= fraction * 2.0**64)
        indices = candidates[np.unique(hashes[candidates], return_index=True)[1]]
        if len(indices) >= count or fraction == 1:
            break
    return indices[:count]


def sample_canonical_points(points: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` distinct points, the same for any order, pose and unit of `points`."""
    frame = fit_canonical_frame(points)
    return frame.to_world(
        quantize_points(points[sample_canonical_indices(points, frame, count)], frame)
    )
