"""Outward-oriented normals."""

from itertools import product

import numpy as np

from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing
from pointfill.geometry.range_image import RangeImage

_NEIGHBOR_COUNT = 12
_DIRECTIONS = np.array(
    [direction for direction in product((-1, 0, 1), repeat=3) if any(direction)], np.float32
)
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
_VIEW_DISTANCE, _STEP = 8.0, 0.008
"""In object sizes: the distance of the views, and an offset that stays inside a thin board."""


def estimate_outward_normals(points: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """(N, 3) unit normals by PCA of a complete `surface` of unit size, oriented by visibility.

    Each points to the side on which an offset point is less occluded, summed over 26 views.
    """
    normals = estimate_normals(points, surface, _NEIGHBOR_COUNT)
    probes = np.concatenate([points + _STEP * normals, points - _STEP * normals])
    spacing, occlusion = 1.5 * estimate_point_spacing(surface), np.zeros(len(probes))
    for direction in _DIRECTIONS:
        occlusion += np.tanh(
            RangeImage(surface, _VIEW_DISTANCE * direction, spacing).compute_depth_behind(probes)
            / _STEP
        )
    front, back = occlusion.reshape(2, -1, 1)
    return np.where(front > back, -normals, normals)
