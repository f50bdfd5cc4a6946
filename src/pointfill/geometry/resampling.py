"""Resampling of a predicted surface to any point count."""

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.structures import Prediction

_NEIGHBOR_COUNT = 14
_MAX_AREA_RATIO = 3
"""An isolated point represents at most this many times the median area."""
_OVERSAMPLING, _MAX_EXTRA_CANDIDATES = 5, 120_000
_MAX_STEP = 0.7
"""Of the distance to a neighbor. It is over half, so candidates from both sides of a gap meet."""


def resample_prediction(prediction: Prediction, count: int, rng: np.random.Generator) -> Prediction:
    """Return exactly `count` points, by farthest point sampling or by interpolation."""
    total = len(prediction.points)
    if count in (0, total) or not total:
        return prediction.select(np.arange(min(count, total)))
    if count < total:
        return prediction.select(ops.farthest_points(prediction.points, count))
    points, confidence, extra_count = prediction.points, prediction.confidence, count - total
    squared, neighbors = ops.k_nearest(points, points, min(_NEIGHBOR_COUNT, total))
    if confidence is None:
        # Without confidences, low density expresses uncertainty, so the density is preserved.
        sources = np.resize(rng.permutation(total), extra_count)
        return Prediction(
            np.concatenate([points, _interpolate_neighbors(points, neighbors, sources, rng)])
        )
    areas = squared[:, -1] * (np.pi / _NEIGHBOR_COUNT)
    areas = np.minimum(areas, _MAX_AREA_RATIO * compute_quantile(areas, 0.5)) + 1e-30
    sources = _sample_by_area(
        areas, extra_count + min(_OVERSAMPLING * extra_count, _MAX_EXTRA_CANDIDATES), rng
    )
    values = np.column_stack([points, confidence]).astype(np.float32)
    candidates = np.concatenate([values, _interpolate_neighbors(values, neighbors, sources, rng)])
    spacing = float(areas.sum() / count) ** 0.5
    chosen = _select_one_per_voxel(
        np.ascontiguousarray(candidates[:, :3]), total, extra_count, spacing
    )
    values = np.concatenate([values, candidates.take(chosen, axis=0)])
    return Prediction(np.ascontiguousarray(values[:, :3]), values[:, 3].clip(0, 1))


def _select_one_per_voxel(
    candidates: np.ndarray, original_count: int, count: int, spacing: float
) -> np.ndarray:
    """Return the indices of `count` new candidates, in distinct voxels where possible."""
    # A slanted surface crosses more voxels, so a first pass corrects their size.
    voxel_count = len(ops.voxel_downsample(candidates, spacing))
    first_indices = ops.voxel_downsample(
        candidates, spacing * (voxel_count / (original_count + count)) ** 0.5
    )
    is_duplicate = np.ones(len(candidates), bool)
    is_duplicate[first_indices] = False
    return original_count + np.argsort(is_duplicate[original_count:], kind="stable")[:count]


def _sample_by_area(areas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` shuffled indices, with frequencies proportional to `areas`."""
    ends = np.cumsum(areas, dtype=np.float64)
    repeats = np.diff(np.rint(ends * (count / ends[-1])).astype(int), prepend=0)
    return rng.permutation(np.arange(len(areas)).repeat(repeats))


def _interpolate_neighbors(
    points: np.ndarray, neighbors: np.ndarray, sources: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Sample, for each source, a position in a triangle of that point and two of its neighbors."""
    starts, k = points.take(sources, axis=0), neighbors.shape[1]
    positions, weights = starts.copy(), _MAX_STEP * rng.random((2, len(sources), 1), np.float32)
    weight_sums = np.maximum(weights[0] + weights[1], 1)
    for weight in weights * (2 / weight_sums - 1):  # Reflect positions outside the triangle.
        others = neighbors.take(k * sources + rng.integers(min(1, k - 1), k, len(sources)))
        positions += weight * (points.take(others, axis=0) - starts)
    return positions
