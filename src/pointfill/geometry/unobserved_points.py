"""Selection of the predicted points that cover surface that the scan did not observe."""

import numpy as np

from pointfill import ops
from pointfill.geometry.clustering import extract_euclidean_clusters
from pointfill.geometry.neighborhoods import compute_neighborhood_pca
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.viewpoint import estimate_sensor_positions
from pointfill.structures import Observation

_HOLE_SPACINGS, _MIN_HOLE_SIZE, _MAX_HOLE_SIZE, _MIN_DISTANCE = 1.5, 0.013, 0.035, 0.006
# In hole sizes: a seam's minimum distance from the scan, its width, and an unambiguous hole.
_SEAM_START, _SEAM_WIDTH, _LARGE_HOLE = 0.37, 2.5, 1.7
_SHEET_DEVIATIONS = 3
_SEAM_NEIGHBOR_COUNT, _SHEET_NEIGHBOR_COUNT = 5, 10
_MIN_UNOBSERVED_FRACTION = 0.18
_MODEL_ERROR = 0.02
"""In object sizes: the maximum depth of a prediction behind the surface that it reproduces."""
_MIN_HIDDEN_DEPTH, _MIN_HIDDEN_FRACTION = 0.08, 0.2
"""A scan from all sides has this fraction of its points this far behind the others, from the best
viewpoint. The layers of misregistered views of one side lie closer together."""
_MAX_CLOSED_OPENING_FRACTION = 0.35
"""Of the far predicted points. Halves and scans with holes nearly always have more at openings."""
_MAX_CLOSED_OVERHANG = 0.1
"""In object sizes, past the scan's box. A chair without legs has tiny openings, and lacks much."""
_OPENING_SAMPLE_COUNT = 128
_BOUNDARY_NEIGHBOR_COUNT, _MIN_BOUNDARY_OFFSET = 24, 0.55
"""A point's offset from its neighbors' centroid, over their spread: 0.75 on a straight boundary."""
_MAX_SHEET_THICKNESS = 0.3
"""Of a neighborhood's width. A thicker one holds both sides of a thin part."""
_PATCH_LINK_DISTANCE, _MAX_LAYER_DISTANCE = 0.03, 1.0
"""In object sizes."""


def find_unobserved_points(
    points: np.ndarray, distances: np.ndarray, scan: Observation, spacing: float
) -> np.ndarray:
    """(N,) mask of the points that add to a scan of unit size, given their distances from it.

    Points far from the scan are kept. Nearer ones are kept only in the seam between those and the
    scan, or on the back of a thin part; elsewhere they would duplicate the scan. With several
    views, the range images decide what was measured, as in a crease that the model smooths.
    """
    hole_size = np.clip(_HOLE_SPACINGS * spacing, _MIN_HOLE_SIZE, _MAX_HOLE_SIZE)
    is_candidate = distances > max(_MIN_DISTANCE, _SEAM_START * hole_size)
    if len(scan.images) > 1:
        depths = np.stack([image.compute_depth_behind(points) for image in scan.images])
        is_measured = (np.isfinite(depths) & (depths < _MODEL_ERROR)).any(axis=0)
        return _add_seam_points(
            points, (distances > hole_size) & ~is_measured, is_candidate, hole_size
        )
    is_unobserved = _add_seam_points(points, distances > hole_size, is_candidate, hole_size)
    if len(indices := np.flatnonzero(is_candidate & ~is_unobserved)):
        centers, variances, axes = compute_neighborhood_pca(
            points[indices], scan.points, _SHEET_NEIGHBOR_COUNT
        )
        heights = np.abs(np.einsum("ij,ij->i", points[indices] - centers, axes[:, 0]))
        is_unobserved[indices] = heights > np.maximum(
            _MIN_DISTANCE, _SHEET_DEVIATIONS * np.sqrt(variances[:, 0])
        )
    is_far = distances > _LARGE_HOLE * hole_size
    if _is_closed(scan, points[is_far], spacing):
        indices = np.flatnonzero(is_far)
        for patch in extract_euclidean_clusters(points[indices], _PATCH_LINK_DISTANCE):
            fraction = _measure_openings(points[indices[patch]], scan.points, spacing)
            is_far[indices[patch]] = fraction > 0.5
    elif is_unobserved.mean() > _MIN_UNOBSERVED_FRACTION:
        return is_unobserved
    # What a nearly complete scan lacks is mostly model error, so only large holes are filled.
    return _add_seam_points(points, is_far, is_candidate, hole_size)


def _is_closed(scan: Observation, far_points: np.ndarray, spacing: float) -> bool:
    """Whether a scan was taken from all sides, and few predicted points lie at its openings."""
    if scan.sensor is not None or not len(far_points):
        return False
    low, high = scan.points.min(axis=0), scan.points.max(axis=0)
    if np.maximum(low - far_points, far_points - high).max() > _MAX_CLOSED_OVERHANG:
        return False
    if _measure_openings(far_points, scan.points, spacing) > _MAX_CLOSED_OPENING_FRACTION:
        return False
    image = RangeImage(scan.points, estimate_sensor_positions(scan.points)[0], spacing)
    is_hidden = image.compute_depth_behind(scan.points) > _MIN_HIDDEN_DEPTH
    return bool(is_hidden.mean() > _MIN_HIDDEN_FRACTION)


def _measure_openings(points: np.ndarray, scan_points: np.ndarray, spacing: float) -> float:
    """Return the fraction of predicted points that lie at an opening of the scan.

    The nearest scanned point of such a point is on a boundary, or on a sheet with no second layer
    on either side. Other points hover over a closed surface, or lie inside it.
    """
    anchors = scan_points[ops.nearest(points[:_OPENING_SAMPLE_COUNT], scan_points)[1]]
    centers, variances, axes = compute_neighborhood_pca(
        anchors, scan_points, _BOUNDARY_NEIGHBOR_COUNT
    )
    offsets = np.linalg.norm(np.einsum("ij,ikj->ik", centers - anchors, axes[:, 1:]), axis=1)
    is_boundary = offsets > _MIN_BOUNDARY_OFFSET * np.sqrt(variances[:, 1:].sum(axis=1))
    is_sheet = variances[:, 0] < _MAX_SHEET_THICKNESS**2 * variances[:, 1]
    steps = 2 * spacing + np.arange(0, _MAX_LAYER_DISTANCE, max(spacing, _MIN_DISTANCE))
    probes = anchors[:, None] + np.concatenate([steps, -steps])[:, None] * axes[:, None, 0]
    squared_distances = ops.nearest(probes.reshape(-1, 3).astype(np.float32), scan_points)[0]
    has_second_layer = (squared_distances.reshape(len(anchors), -1) < spacing**2).any(axis=1)
    return float(np.mean(is_boundary | (is_sheet & ~has_second_layer)))


def _add_seam_points(
    points: np.ndarray, is_far: np.ndarray, is_candidate: np.ndarray, hole_size: float
) -> np.ndarray:
    """Extend `is_far` by the candidates that have several far points nearby."""
    indices, extended = np.flatnonzero(is_candidate & ~is_far), is_far.copy()
    if len(indices) and is_far.sum() >= _SEAM_NEIGHBOR_COUNT:
        squared = ops.k_nearest(points[indices], points[is_far], _SEAM_NEIGHBOR_COUNT)[0]
        extended[indices] = squared[:, -1] < (_SEAM_WIDTH * hole_size) ** 2
    return extended
