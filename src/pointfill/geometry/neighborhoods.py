"""Normals and point spacing from k-nearest neighborhoods."""

from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.ops.jit import kernel


class NeighborhoodPCA(NamedTuple):
    """Principal components of neighborhoods.

    Attributes:
        centers: (Q, 3).
        variances: (Q, 3), ascending.
        axes: (Q, 3, 3) as rows. The first is the surface's normal, with either sign.
    """

    centers: np.ndarray
    variances: np.ndarray
    axes: np.ndarray


def compute_neighborhood_pca(queries: np.ndarray, points: np.ndarray, k: int) -> NeighborhoodPCA:
    """PCA of each query's k nearest points. It uses float32, so both must be near the origin."""
    queries, points = (np.ascontiguousarray(p, np.float32) for p in (queries, points))
    return compute_pca(points, ops.k_nearest(queries, points, min(k, len(points)))[1])


def compute_pca(points: np.ndarray, neighbors: np.ndarray) -> NeighborhoodPCA:
    """PCA of each row of (Q, K) indices into contiguous float32 `points`."""
    centers, variances = np.empty((2, len(neighbors), 3))
    axes = np.tile(np.eye(3), (len(neighbors), 1, 1))
    _diagonalize_covariances(points, neighbors, centers, variances, axes)
    order = variances.argsort(axis=1) + np.arange(0, variances.size, 3)[:, None]
    return NeighborhoodPCA(
        centers, np.maximum(variances.take(order), 0), axes.reshape(-1, 3).take(order, axis=0)
    )


def estimate_normals(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """(Q, 3) unit normals of either sign, from each query's k nearest points, at any offset."""
    return compute_neighborhood_pca(queries - points[0], points - points[0], k).axes[:, 0]


def estimate_point_spacing(points: np.ndarray) -> float:
    """Return the square root of the median surface area per point. Points must be distinct."""
    return compute_quantile(_estimate_point_areas(points[:256], points), 0.5) ** 0.5


def estimate_surface_area(subset: np.ndarray, points: np.ndarray) -> float:
    """Return the surface area that `subset` of `points` covers, at any sampling density."""
    return (
        len(subset) * float(_estimate_point_areas(subset[:1024], points).mean())
        if len(subset)
        else 0.0
    )


def _estimate_point_areas(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ops.k_nearest(queries, points, min(9, len(points)))[0][:, -1] * (np.pi / 8.5)


def compute_quantile(values: np.ndarray, fraction: float) -> float:
    """A quantile without interpolation. On small arrays it is several times as fast as NumPy's."""
    rank = int(fraction * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


@kernel(fastmath=True)
def _diagonalize_covariances(
    points: np.ndarray,
    neighbors: np.ndarray,
    centers: np.ndarray,
    variances: np.ndarray,
    axes: np.ndarray,
) -> None:
    """Jacobi rotations of each covariance, several times as fast as LAPACK at this size."""
    weight = 1 / neighbors.shape[1]
    for n in range(len(neighbors)):
        x0 = y0 = z0 = xx = xy = xz = yy = yz = zz = 0.0
        for i in neighbors[n]:
            x0, y0, z0 = x0 + points[i, 0], y0 + points[i, 1], z0 + points[i, 2]
        x0, y0, z0 = x0 * weight, y0 * weight, z0 * weight
        for i in neighbors[n]:
            x, y, z = points[i, 0] - x0, points[i, 1] - y0, points[i, 2] - z0
            xx, xy, xz, yy, yz, zz = (
                xx + x * x,
                xy + x * y,
                xz + x * z,
                yy + y * y,
                yz + y * z,
                zz + z * z,
            )
        centers[n, 0], centers[n, 1], centers[n, 2] = x0, y0, z0
        # Each rotation zeroes xy; the axes are then permuted so that the next zeroes another.
        for rotation in range(12):
            if abs(xy) > 1e-9 * (xx + yy):
                ratio = (yy - xx) / (2 * xy)
                tan = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(ratio * ratio + 1))
                cos = 1 / np.sqrt(tan * tan + 1)
                sin = tan * cos
                xx, yy, xy = xx - tan * xy, yy + tan * xy, 0.0
                xz, yz = cos * xz - sin * yz, sin * xz + cos * yz
                p, q = rotation % 3, (rotation + 1) % 3
                for j in range(3):
                    a, b = axes[n, p, j], axes[n, q, j]
                    axes[n, p, j], axes[n, q, j] = cos * a - sin * b, sin * a + cos * b
            xx, yy, zz, xy, yz, xz = yy, zz, xx, yz, xz, xy
        variances[n, 0], variances[n, 1], variances[n, 2] = xx * weight, yy * weight, zz * weight
