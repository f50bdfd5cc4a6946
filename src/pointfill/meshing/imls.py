"""The signed distance to a scan's surfels by implicit moving least squares, and its weight."""

import numpy as np

from pointfill import ops
from pointfill.meshing.surfels import Surfels
from pointfill.ops.jit import clamp, inlined, kernel

SPACING_RANGE = 0.014, 0.025
"""The surfel spacings over which the weight falls to 0, since normals become unreliable."""
_NEIGHBOR_COUNT = 12
_FRONT_RANGE = 0.02, 0.035
"""The same for the distance in front of the scan. The model's surface may be off by the first."""
_BACK_RANGE = 1.2, 2.8
"""The same behind the scan, in cells. It sets the thickness of a sheet that one side shows."""
_LATERAL_RANGE = 0.6, 2.0
"""The same past the scan's boundary, in surfel spacings."""
_WIRE_RADIUS = 0.6
"""In cells or surfel spacings, if larger: the radius of a part too thin to have normals."""


def compute_scan_distances(positions: np.ndarray, surfels: Surfels, cell_size: float) -> np.ndarray:
    """(2, N) signed distances at (N, 3) float32 positions, and their weights from 0 to 1."""
    count = min(_NEIGHBOR_COUNT, len(surfels.points))
    squared, nearest = ops.k_nearest(positions, surfels.points, count)
    return _evaluate_imls(positions, squared, nearest, *surfels, cell_size)


@inlined
def _fade_out(value: float, limits: tuple[float, float]) -> float:
    """A smooth step from 1 at the first limit to 0 at the second."""
    t = clamp((limits[1] - value) / (limits[1] - limits[0]), 0.0, 1.0)
    return t * t * (3 - 2 * t)


@inlined
def _compute_kernel(squared: np.ndarray, rank: int) -> float:
    """1 for the nearest neighbor and 0 for the last, so that the function is continuous."""
    return ((squared[-1] - squared[rank]) / (squared[-1] - squared[0] + 1e-20)) ** 2 + 1e-6


@inlined
def _estimate_direction(
    squared: np.ndarray, nearest: np.ndarray, normals: np.ndarray
) -> tuple[float, float, float]:
    """The unit mean of the few nearest normals."""
    x = y = z = 0.0
    for rank, i in enumerate(nearest):
        weight = _compute_kernel(squared, rank) ** 2
        x, y, z = x + weight * normals[i, 0], y + weight * normals[i, 1], z + weight * normals[i, 2]
    scale = 1 / (np.sqrt(x * x + y * y + z * z) + 1e-20)
    return x * scale, y * scale, z * scale


@kernel(fastmath=True)
def _evaluate_imls(
    positions: np.ndarray,
    squared: np.ndarray,
    nearest: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    counts: np.ndarray,
    spacings: np.ndarray,
    surfel_weights: np.ndarray,
    nonplanarity: np.ndarray,
    cell_size: float,
) -> np.ndarray:
    """Each surfel's distance is measured along the mean of its normal and the query's.

    That is exact on a sphere, where distances to the tangent planes would dilate the solid.
    """
    results = np.empty((2, len(positions)), np.float32)
    for n in range(len(positions)):
        gx, gy, gz = _estimate_direction(squared[n], nearest[n], normals)
        total = x = y = z = nx = ny = nz = height = spacing = trust = wire = 0.0
        for rank, i in enumerate(nearest[n]):
            a, b, c = normals[i, 0], normals[i, 1], normals[i, 2]
            # The other side of a crease or of a thin part has little influence.
            similarity = max(a * gx + b * gy + c * gz, 0.03) ** 2
            weight = counts[i] * similarity * _compute_kernel(squared[n], rank)
            u, v = positions[n, 0] - points[i, 0], positions[n, 1] - points[i, 1]
            w = positions[n, 2] - points[i, 2]
            total += weight
            x, y, z = x + weight * u, y + weight * v, z + weight * w
            nx, ny, nz = nx + weight * a, ny + weight * b, nz + weight * c
            height += weight * (a * u + b * v + c * w)
            spacing += weight * spacings[i]
            trust += weight * surfel_weights[i]
            wire += weight * nonplanarity[i]
        x, y, z, spacing = x / total, y / total, z / total, spacing / total
        radial = np.sqrt(x * x + y * y + z * z)
        axial = (x * nx + y * ny + z * nz) / (np.sqrt(nx * nx + ny * ny + nz * nz) + 1e-20)
        lateral = np.sqrt(max(radial * radial - axial * axial, 0.0))
        distance = (height / total + axial) / 2
        wire_distance = radial - _WIRE_RADIUS * max(cell_size, spacing)
        results[0, n] = distance + min(1.3 * wire / total, 1.0) * (wire_distance - distance)
        results[1, n] = (
            trust
            / total
            * _fade_out(axial, _FRONT_RANGE)
            * _fade_out(-axial / cell_size, _BACK_RANGE)
            * _fade_out(lateral / spacing, _LATERAL_RANGE)
            * _fade_out(spacing, SPACING_RANGE)
        )
    return results
