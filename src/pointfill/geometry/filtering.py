"""Random subsampling, duplicate removal and outlier detection."""

from functools import cache

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.vector_math import transform_points

MIN_POINTS = 16
_CACHED_ORDER_LENGTH = 1 << 14
_ORDER_SEED = 0x9E3779B97F4A7C15
"""An unusual seed, because a cloud that was sampled with the same one would come out sorted."""
_HASH_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=3, dtype=np.uint64) | np.uint64(1)
_CORE_FRACTION = 0.85
_MAX_RADIAL_GAP = 1.5
"""In core radii. Only points beyond such a gap are cut, since a lamp's stem is also far out."""
_NEIGHBOR_COUNT = 4
_LOCAL_RATIO, _MIN_LOCAL_DISTANCE = 2.6, 0.03
_GLOBAL_RATIO, _MIN_GLOBAL_DISTANCE = 4.5, 0.08
"""An outlier's k-th neighbor distance, relative to that of its neighbors or of the whole cloud.
Below the minimum distances, in core radii, the cause is just nonuniform sampling."""


def sample_distinct_points(points: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` distinct points in a fixed random order."""
    # A short prefix nearly always has enough distinct points, which avoids sorting all of them.
    for prefix_length in count + count // 4, len(points):
        kept = _remove_duplicates(
            points.take(_get_random_order(len(points), 32 * count, prefix_length), axis=0)
        )
        if len(kept) >= count or prefix_length >= len(points):
            break
    return kept[:count]


def _get_random_order(total: int, max_count: int, prefix_length: int) -> np.ndarray:
    """Return about `prefix_length` of a fixed random order of up to `max_count` indices."""
    if total > max_count:
        rng = np.random.default_rng(_ORDER_SEED)
        return rng.choice(total, max_count, replace=False)[:prefix_length]
    if total <= _CACHED_ORDER_LENGTH:
        return _get_cached_order().compress(_get_cached_order() < total)[:prefix_length]
    keys = _generate_sort_keys(total)
    indices = np.flatnonzero(keys < prefix_length / total)
    return indices[np.argsort(keys[indices])]


def _generate_sort_keys(count: int) -> np.ndarray:
    """Unlike a shuffle, keys keep the order when points are appended."""
    return np.random.default_rng(_ORDER_SEED).random(count)


@cache
def _get_cached_order() -> np.ndarray:
    return np.argsort(_generate_sort_keys(_CACHED_ORDER_LENGTH))


def hash_rows(points: np.ndarray) -> np.ndarray:
    """Return (N,) uint64 hashes of (N, 3) points."""
    bits = (points.astype(np.float64, copy=False) + 0.0).view(np.uint64).T
    mixed = (bits ^ bits >> np.uint64(31)).copy() * _HASH_MULTIPLIERS[:, None]
    x, y, z = mixed ^ mixed >> np.uint64(29)
    return np.asarray(x + y + z)


def _remove_duplicates(points: np.ndarray) -> np.ndarray:
    if np.diff(np.sort(hashes := hash_rows(points))).all():
        return points
    return points.take(np.sort(np.unique(hashes, return_index=True)[1]), axis=0)


def find_outliers(points: np.ndarray) -> np.ndarray:
    """(N,) mask of the distinct points that are beyond a wide gap, or far sparser than the rest.

    The second test is statistical outlier removal, against local and global neighbor distances.
    """
    outliers = np.zeros(len(points), bool)
    for _ in range(3):
        center = ~outliers @ points / np.count_nonzero(~outliers)
        radii = np.sqrt(transform_points(points, origin=center, dtype=np.float64) ** 2 @ np.ones(3))
        core_radius = compute_quantile(radii, _CORE_FRACTION)
        outliers = radii > 1.001 * core_radius
    outer_radii = np.sort(radii[radii >= core_radius])
    is_before_gap = np.append(np.diff(outer_radii) > _MAX_RADIAL_GAP * core_radius, True)
    outliers = radii > outer_radii[is_before_gap.argmax()]
    normalized = transform_points(
        points.compress(~outliers, axis=0), np.eye(3) / core_radius, origin=center
    )
    squared, neighbors = ops.k_nearest(normalized, normalized, _NEIGHBOR_COUNT + 1)
    distances = np.sqrt(squared[:, -1])
    local_threshold = _LOCAL_RATIO / _NEIGHBOR_COUNT * sum(map(distances.take, neighbors.T[1:]))
    global_threshold = max(_GLOBAL_RATIO * compute_quantile(distances, 0.6), _MIN_GLOBAL_DISTANCE)
    is_locally_sparse = (distances > local_threshold) & (distances > _MIN_LOCAL_DISTANCE)
    outliers[~outliers] = is_locally_sparse | (distances > global_threshold)
    return outliers if (~outliers).sum() >= MIN_POINTS else np.zeros_like(outliers)
