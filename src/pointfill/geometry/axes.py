"""Estimation of the axes that an object's faces and edges are aligned with."""

import numpy as np

from pointfill.geometry.neighborhoods import (
    NeighborhoodPCA,
    compute_neighborhood_pca,
    compute_quantile,
)
from pointfill.geometry.revolution import estimate_revolution_axis
from pointfill.geometry.vector_math import cross_product
from pointfill.ops.jit import kernel

_MAX_POINTS, _NORMAL_COUNT, _NORMAL_NEIGHBOR_COUNT = 2048, 384, 16
_MIN_ALIGNMENT = np.cos(np.radians(10))
"""A normal within 10 degrees of an axis is aligned with it."""


def build_orthonormal_basis(direction: np.ndarray) -> np.ndarray:
    """(3, 3) orthonormal rows, of which the last points along `direction`.

    (3, N) directions give (3, 3, N).
    """
    x, y, z = direction / np.sqrt((direction * direction).sum(axis=0))
    sign = 2.0 * (z >= 0) - 1
    a = -1 / (sign + z)
    return np.array(
        [
            [1 + sign * x * x * a, sign * x * y * a, -sign * x],
            [x * y * a, sign + y * y * a, -y],
            [x, y, z],
        ]
    )


def estimate_object_axes(offsets: np.ndarray, up: np.ndarray | None = None) -> np.ndarray:
    """(3, 3) orthonormal rows for centered points in random order; one along `up`, if given."""
    points = offsets[:_MAX_POINTS] / np.abs(offsets).max()
    pca = compute_neighborhood_pca(points[:_NORMAL_COUNT], points, _NORMAL_NEIGHBOR_COUNT)
    votes = _collect_direction_votes(points, pca)
    if up is None:
        axes = _fit_dominant_axes(*votes)
        if (up := _find_revolution_axis(pca, axes)) is None:
            return axes
    return _fit_upright_axes(*votes, up)


def _find_revolution_axis(pca: NeighborhoodPCA, box_axes: np.ndarray) -> np.ndarray | None:
    """The scan's axis of revolution, or None if most normals are aligned with `box_axes`."""
    smallest, middle, _ = (pca.variances + 1e-12).T
    areas = np.minimum(middle, 2 * compute_quantile(middle, 0.5))
    weights = (1 - smallest / middle) ** 4 * areas + 1e-30
    normals, weights = pca.axes[:, 0], weights / weights.sum()
    if weights @ (np.abs(normals @ box_axes.T).max(axis=1) > _MIN_ALIGNMENT) > 0.5:
        return None
    return estimate_revolution_axis(pca.centers, normals, weights)


def _collect_direction_votes(
    points: np.ndarray, pca: NeighborhoodPCA
) -> tuple[np.ndarray, np.ndarray]:
    """Return unit vectors that are likely to be parallel to an object axis, and their weights.

    Normals have the most weight. Edge directions disambiguate flat and thin objects, and the
    principal axes disambiguate round ones.
    """
    _, variances, axes = pca
    smallest, middle, largest = (variances + 1e-12).T
    median = compute_quantile(middle, 0.5)
    area = np.minimum(middle, 3 * median) + 0.5 * median
    planarity = area * (1 - smallest / middle) ** 4
    linearity = 1.3 * area * (1 - middle / largest) ** 4
    principal = np.linalg.eigh(points.T @ points)[1].T
    local_directions = np.concatenate([axes[:, 0], axes[:, 2]])
    weights = np.concatenate([planarity, linearity])
    is_significant = weights >= 0.08 * weights.mean()
    return (
        np.concatenate([principal, local_directions[is_significant]]),
        np.concatenate([np.full(3, 0.008 * area.sum()), weights[is_significant]]),
    )


def _fit_dominant_axes(directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The orthonormal axes that maximize the weighted sum of (direction · axis) to a high power."""
    first = directions[3:][:32]
    second = cross_product(first, np.concatenate([first[-1:], first[:-1]]))
    lengths = np.linalg.norm(second, axis=1, keepdims=True)
    is_valid = lengths[:, 0] > 0.3
    first, second = first[is_valid], second[is_valid] / lengths[is_valid]
    starts = np.stack([first, second, cross_product(first, second)], axis=1)
    axes = np.concatenate([directions[None, :3], starts])

    damping = 1e-6 * weights.sum()

    def select_best_axes(axes: np.ndarray, count: int) -> np.ndarray:
        alignment = _compute_alignment(axes, directions, weights, 4)[0]
        return axes[np.argsort(-alignment.reshape(-1, 3).sum(axis=1))[:count]]

    def refine_axes(axes: np.ndarray, log2_power: int, step_count: int) -> np.ndarray:
        for _ in range(step_count):
            gradient = _compute_alignment(axes, directions, weights, log2_power)[1]
            u, _, vt = np.linalg.svd(gradient + damping * axes)
            axes = u @ vt
        return axes

    axes = select_best_axes(refine_axes(select_best_axes(axes, 3), 3, 4), 1)
    return refine_axes(refine_axes(axes, 5, 4), 7, 4)[0]


def _fit_upright_axes(directions: np.ndarray, weights: np.ndarray, up: np.ndarray) -> np.ndarray:
    """As `_fit_dominant_axes`, with the last axis fixed to `up`."""
    # Angles are measured from a principal axis, which makes the result rotation-equivariant.
    z = up / np.linalg.norm(up)
    y = max(np.cross(z, directions[:3]), key=np.linalg.norm)
    y = y / np.linalg.norm(y)
    x = np.cross(y, z)
    angles = np.radians(np.arange(0, 180, 0.25))[:, None]
    candidates = np.cos(angles) * x + np.sin(angles) * y
    alignment = _compute_alignment(candidates, directions, weights, 6)[0].reshape(2, -1).sum(axis=0)
    return np.vstack([candidates.reshape(2, -1, 3)[:, alignment.argmax()], z])


def _compute_alignment(
    axes: np.ndarray, directions: np.ndarray, weights: np.ndarray, log2_power: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each axis's sum of `weights * cosine**(2**log2_power)`, and its scaled gradient."""
    sums, gradients = np.empty(axes.size // 3), np.empty(axes.shape)
    columns, powers = np.ascontiguousarray(directions.T), np.empty(len(weights))
    rows = np.ascontiguousarray(axes).reshape(-1, 3)
    _sum_powers(rows, columns, weights, log2_power, powers, sums, gradients.reshape(-1, 3))
    return sums, gradients


@kernel(fastmath=True)
def _sum_powers(
    axes: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    log2_power: int,
    powers: np.ndarray,
    sums: np.ndarray,
    gradients: np.ndarray,
) -> None:
    for n in range(len(axes)):
        a, b, c = axes[n, 0], axes[n, 1], axes[n, 2]
        for i in range(len(weights)):
            square = (a * columns[0, i] + b * columns[1, i] + c * columns[2, i]) ** 2
            powers[i] = square if square > 1e-3 else 1e-3  # Denormal numbers would be slow.
        for _ in range(log2_power - 1):
            for i in range(len(weights)):
                powers[i] *= powers[i]
        alignment = u = v = w = 0.0
        for i in range(len(weights)):
            x, y, z, term = columns[0, i], columns[1, i], columns[2, i], powers[i] * weights[i]
            gradient = term * (a * x + b * y + c * z)
            alignment += term
            u, v, w = u + gradient * x, v + gradient * y, w + gradient * z
        sums[n], gradients[n, 0], gradients[n, 1], gradients[n, 2] = alignment, u, v, w
