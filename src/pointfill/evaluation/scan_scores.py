"""Metrics of a completed scan that are robust to scattered and duplicated points.

Lengths are fractions of the ground truth's longest side.
"""

import math

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import compute_neighborhood_pca

VOXEL_SIZE = 0.005
NEAR_THRESHOLD = 0.02
FAR_THRESHOLD = 0.1
"""Sensors' errors are a few percent of an object's size; a wrong pose or unit gives more."""
_THICKNESS_NEIGHBORS = 32


def downsample_points(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """The first point in each cell of a grid through the origin."""
    return points[ops.voxel_downsample(np.floor(points / voxel_size), 1.0)]


def compute_thickness_ratio(points: np.ndarray) -> float:
    """The median thickness over width of the neighborhoods: 0 if planar, 1 if isotropic."""
    if (
        len(points) < _THICKNESS_NEIGHBORS
        or len(points := downsample_points(points, 2 * VOXEL_SIZE)) < _THICKNESS_NEIGHBORS
    ):
        return math.nan
    points = points - points[0]
    variances = compute_neighborhood_pca(points, points, _THICKNESS_NEIGHBORS).variances
    return float(np.median(np.sqrt(variances[:, 0] / variances[:, 2])))


def score_completion(
    scan: np.ndarray, completion: np.ndarray, truth: np.ndarray
) -> dict[str, float]:
    """Six metrics for (N, 3) clouds in any one unit. Those that do not apply are NaN.

    Returns:
        `cd`: CD-L1 x100. `f1`, `f2`: the F-scores at 1% and 2%. `precision`: the fraction of the
        added points, those over 2% from the scan, that lie within 2% of the truth. `recall`: the
        fraction of the truth over 2% from the scan that lies within 2% of the completion. `fog`:
        the thickness ratio of the added points.
    """
    corner, size = truth.min(axis=0).astype(np.float64), np.ptp(truth, axis=0).max()
    scan, completion, truth = (
        downsample_points((cloud - corner) / size, VOXEL_SIZE)
        for cloud in (scan, completion, truth)
    )
    to_truth, to_completion = (
        compute_nearest_distances(completion, truth),
        compute_nearest_distances(truth, completion),
    )
    added, hidden = (
        compute_nearest_distances(completion, scan) > NEAR_THRESHOLD,
        compute_nearest_distances(truth, scan) > NEAR_THRESHOLD,
    )
    scores = {"cd": 100 * float(to_truth.mean() + to_completion.mean()) / 2}
    for name, threshold in ("f1", NEAR_THRESHOLD / 2), ("f2", NEAR_THRESHOLD):
        precision, recall = (
            _compute_fraction(to_truth < threshold),
            _compute_fraction(to_completion < threshold),
        )
        scores[name] = 2 * precision * recall / (precision + recall or 1)
    return scores | {
        "precision": _compute_fraction(to_truth[added] < NEAR_THRESHOLD),
        "recall": _compute_fraction(to_completion[hidden] < NEAR_THRESHOLD),
        "fog": compute_thickness_ratio(completion[added]),
    }


def is_misaligned(scan: np.ndarray, truth: np.ndarray) -> bool:
    """Whether most of a scan lies over `FAR_THRESHOLD` from its ground truth."""
    size = min(np.ptp(cloud, axis=0).max() for cloud in (scan, truth))
    subsample = scan[:: len(scan) // 256 + 1]
    return bool(
        np.median(compute_nearest_distances(subsample - truth[0], truth - truth[0]))
        > FAR_THRESHOLD * size
    )


def compute_nearest_distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sqrt(ops.nearest(queries, points)[0])


def _compute_fraction(mask: np.ndarray) -> float:
    return float(mask.mean()) if len(mask) else math.nan
