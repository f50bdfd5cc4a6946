"""Rigid registration of roughly aligned views by multiway point-to-plane ICP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing
from pointfill.geometry.vector_math import cross_product, normalize_vectors, transform_points

_TARGET_POINT_COUNT = 4000
_QUERY_POINT_COUNT = 2400
"""Per target view and iteration, divided among the other views, so the cost is linear in views."""
_MIN_QUERIES_PER_VIEW = 200
_NORMAL_NEIGHBOR_COUNT = 12
_MIN_NORMAL_COSINE = np.cos(np.radians(60))
_MAX_TANGENTIAL_SPACINGS = 1.5
"""A match with a larger offset along the surface lies past the target's boundary."""
_SCALE_COUNT, _SCALE_FACTOR, _ITERATIONS_PER_SCALE = 4, 0.45, 10
_MIN_SCALE_TO_MEDIAN = 4.0
"""The robust kernel is never narrower than this many median residuals, the noise level."""
_CONVERGED_STEP = 0.02
"""As a fraction of the kernel's scale."""
_DAMPING = 1e-3
"""Levenberg damping per unit of weight. It holds a view where its surface is free to slide."""


@dataclass(frozen=True)
class _OrientedPoints:
    """A random subsample of one view, with normals.

    Attributes:
        points: (N, 3) float32. Every prefix is a uniform sample.
        normals: (N, 3) unit normals. They face the sensor if `is_oriented`.
        is_oriented: Whether the sensor position was known.
        spacing: The point spacing of the subsample.
    """

    points: np.ndarray
    normals: np.ndarray
    is_oriented: bool
    spacing: float

    @classmethod
    def from_points(cls, points: np.ndarray, sensor: np.ndarray | None) -> "_OrientedPoints":
        """Estimate the normals of (N, 3) distinct points that lie near the origin."""
        points = np.ascontiguousarray(points, np.float32)
        normals = estimate_normals(points, points, _NORMAL_NEIGHBOR_COUNT).astype(np.float32)
        if sensor is not None:
            normals[np.einsum("ij,ij->i", normals, sensor - points) < 0] *= -1
        return cls(points, normals, sensor is not None, estimate_point_spacing(points))


def apply_transform(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) rigid transform to (..., 3) points, in float64."""
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def register_views(
    views: Sequence[tuple[np.ndarray, np.ndarray | None]], max_distance: float, fixed_count: int = 1
) -> np.ndarray:
    """Refine the poses of overlapping views jointly.

    Every pair of views contributes point-to-plane residuals to one Gauss-Newton system, under a
    Tukey kernel that shrinks from `max_distance` to the noise level. A view that overlaps no other
    keeps its pose.

    Args:
        views: Each view's (N, 3) finite points, and its (3,) sensor position or None.
        max_distance: The largest expected distance between two views of the same surface.
        fixed_count: The number of leading views that keep their poses.

    Returns:
        (V, 4, 4) rigid transforms to apply to the views.
    """
    samples = [sample_distinct_points(points, _TARGET_POINT_COUNT) for points, _ in views]
    usable = [i for i, sample in enumerate(samples) if len(sample) > _NORMAL_NEIGHBOR_COUNT]
    fixed_count = max(sum(index < fixed_count for index in usable), 1)
    transforms = np.tile(np.eye(4), (len(views), 1, 1))
    if len(usable) <= fixed_count:
        return transforms

    # At unit RMS radius, rotations and translations have comparable magnitudes.
    combined = np.concatenate(samples)
    center, radius = combined.mean(axis=0), float(np.linalg.norm(combined.std(axis=0)))
    surfaces = [
        _OrientedPoints.from_points(
            (samples[index] - center) / radius,
            None if (sensor := views[index][1]) is None else (sensor - center) / radius,
        )
        for index in usable
    ]
    poses = _optimize_poses(surfaces, max_distance / radius, fixed_count)
    poses[:, :3, 3] = radius * poses[:, :3, 3] + center - poses[:, :3, :3] @ center
    transforms[usable[fixed_count:]] = poses[fixed_count:]
    return transforms


def _optimize_poses(
    surfaces: Sequence[_OrientedPoints], max_distance: float, fixed_count: int
) -> np.ndarray:
    poses, scale = np.tile(np.eye(4), (len(surfaces), 1, 1)), max_distance
    free = slice(6 * fixed_count, None)
    for _ in range(_SCALE_COUNT):
        for _ in range(_ITERATIONS_PER_SCALE):
            hessian, gradient, median_residual = _build_normal_equations(
                surfaces, poses, scale, fixed_count
            )
            steps = -np.linalg.solve(hessian[free, free], gradient[free]).reshape(-1, 6)
            poses[fixed_count:] = _convert_twists(steps) @ poses[fixed_count:]
            if np.abs(steps).max() < _CONVERGED_STEP * scale:
                break
        if scale <= (min_scale := _MIN_SCALE_TO_MEDIAN * median_residual) / _SCALE_FACTOR**0.5:
            break
        scale = max(scale * _SCALE_FACTOR, min_scale)
    return poses


def _build_normal_equations(
    surfaces: Sequence[_OrientedPoints], poses: np.ndarray, scale: float, fixed_count: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the damped (6V, 6V) Hessian, the (6V,) gradient and the median inlier residual."""
    view_count = len(surfaces)
    query_count = max(_QUERY_POINT_COUNT // (view_count - 1), _MIN_QUERIES_PER_VIEW)
    points, normals = np.empty((2, view_count, query_count, 3))
    for index, (surface, pose) in enumerate(zip(surfaces, poses, strict=True)):
        rows = np.arange(query_count) % len(surface.points)
        points[index] = apply_transform(surface.points[rows], pose)
        normals[index] = surface.normals[rows] @ pose[:3, :3].T
    is_oriented = np.array([surface.is_oriented for surface in surfaces])

    hessian, gradient = np.zeros((view_count, view_count, 6, 6)), np.zeros((view_count, 6))
    total_weights, inlier_residuals = np.zeros(view_count), []
    for target, (surface, pose) in enumerate(zip(surfaces, poses, strict=True)):
        sources = np.array(
            [i for i in range(view_count) if i != target and max(i, target) >= fixed_count]
        )
        queries = points[sources].reshape(-1, 3)
        has_sign = (is_oriented[sources] & surface.is_oriented).repeat(query_count)
        residuals, directions, is_match = _match_points(
            queries, normals[sources].reshape(-1, 3), has_sign, surface, pose
        )
        weights = is_match * np.square(np.maximum(1 - np.square(residuals / scale), 0))
        inlier_residuals.append(np.abs(residuals[weights > 0]))

        # A residual is invariant to moving both views, so their Jacobians are opposite.
        jacobians = np.hstack([cross_product(queries, directions), directions])
        weighted = (jacobians * weights[:, None]).reshape(len(sources), query_count, 6).mT
        blocks = weighted @ jacobians.reshape(len(sources), query_count, 6)
        slopes = (weighted @ residuals.reshape(len(sources), query_count, 1))[..., 0]
        hessian[sources, sources] += blocks
        hessian[sources, target] -= blocks
        hessian[target, sources] -= blocks
        hessian[target, target] += blocks.sum(axis=0)
        gradient[sources] += slopes
        gradient[target] -= slopes.sum(axis=0)
        total_weights[sources] += weights.reshape(len(sources), -1).sum(axis=1)
        total_weights[target] += weights.sum()

    damping = np.diag((1 + _DAMPING * total_weights).repeat(6))
    damped = hessian.swapaxes(1, 2).reshape(damping.shape) + damping
    residuals = np.concatenate(inlier_residuals)
    return damped, gradient.ravel(), float(np.median(residuals)) if len(residuals) else np.inf


def _match_points(
    queries: np.ndarray,
    normals: np.ndarray,
    has_sign: np.ndarray,
    target: _OrientedPoints,
    pose: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pair (Q, 3) queries with their nearest points of a target at `pose`.

    The residual is measured along the mean of both normals (symmetric ICP). It is zero for two
    points of one arc, so views that meet at a rounded edge are not pulled into each other.

    Args:
        has_sign: (Q,) whether a query's normal and the target's both face their sensors.

    Returns:
        (Q,) residuals, their (Q, 3) unit directions, and the (Q,) mask of the valid pairs.
    """
    rotation = pose[:3, :3]
    local = transform_points(queries, rotation, origin=pose[:3, 3])
    squared_distances, nearest = ops.nearest(local, target.points)
    offsets = (local - target.points.take(nearest, axis=0)) @ rotation.T
    target_normals = target.normals.take(nearest, axis=0) @ rotation.T
    heights = np.einsum("ij,ij->i", offsets, target_normals)
    # The second term allows for the normal's own error.
    max_offsets = _MAX_TANGENTIAL_SPACINGS * target.spacing + 0.3 * np.abs(heights)
    cosines = np.einsum("ij,ij->i", normals, target_normals)
    is_match = np.where(has_sign, cosines, np.abs(cosines)) > _MIN_NORMAL_COSINE
    is_match &= squared_distances - heights**2 < max_offsets**2
    directions = normalize_vectors(target_normals + np.sign(cosines)[:, None] * normals)
    return np.einsum("ij,ij->i", offsets, directions), directions, is_match


def _convert_twists(twists: np.ndarray) -> np.ndarray:
    """Convert (V, 6) small rotation vectors and translations to (V, 4, 4) rigid transforms."""
    half_skew = np.cross(np.eye(3), twists[:, None, :3] / 2)
    matrices = np.tile(np.eye(4), (len(twists), 1, 1))
    matrices[:, :3, :3] = np.linalg.solve(np.eye(3) - half_skew, np.eye(3) + half_skew)  # Cayley.
    matrices[:, :3, 3] = twists[:, 3:]
    return matrices
