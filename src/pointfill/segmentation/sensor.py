"""Recovery of the sensor position of a scene whose file has none."""

import numpy as np

from pointfill import ops
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.neighborhoods import estimate_normals
from pointfill.geometry.vector_math import compute_norms, normalize_vectors
from pointfill.segmentation.config import CONFIG

_POINT_COUNT, _QUERY_COUNT, _NEIGHBOR_COUNT = 20_000, 600, 20
_CANDIDATE_COUNT, _ITERATION_COUNT = 64, 10


def estimate_viewpoint(points: np.ndarray) -> np.ndarray | None:
    """Return the position that explains the density of a scan, or None if there is none.

    A ray at range r that hits a surface at an angle a covers an area of r**2 / cos(a). Merged or
    voxel-filtered clouds do not follow that law.

    Args:
        points: (N, 3) distinct points in random order, with a diameter of about 1.
    """
    points = points[:_POINT_COUNT]
    if len(points) < _QUERY_COUNT:
        return None
    queries = points[:_QUERY_COUNT]
    log_areas = np.log(ops.k_nearest(queries, points, _NEIGHBOR_COUNT)[0][:, -1] + 1e-12)
    normals = estimate_normals(queries, points, _NEIGHBOR_COUNT).astype(np.float32)
    plane_offsets, squared_norms = (queries * normals).sum(axis=1), (queries**2).sum(axis=1)

    def compute_costs(candidates: np.ndarray) -> np.ndarray:
        squared = (candidates**2).sum(axis=1)[:, None] - 2 * candidates @ queries.T + squared_norms
        squared = np.maximum(squared, 1e-6)
        cosines = np.abs(candidates @ normals.T - plane_offsets) / np.sqrt(squared)
        residuals = log_areas - np.log(squared / np.maximum(cosines, CONFIG.min_incidence_cosine))
        return np.asarray(np.abs(residuals - residuals.mean(axis=1)[:, None]).mean(axis=1))

    def search_minimum(best: np.ndarray, step_size: float) -> np.ndarray:
        for iteration in range(_ITERATION_COUNT):
            steps = rng.standard_normal((_CANDIDATE_COUNT, 3), np.float32)
            candidates = np.vstack([best, best + step_size * 0.7**iteration * steps])
            best = candidates[compute_costs(candidates).argmin()]
        return best

    rng = np.random.default_rng(0)
    first = search_minimum(np.zeros(3, np.float32), 0.7)
    # The dominant plane has the same density from either side; occlusion tells the two apart.
    normal = np.linalg.eigh(normals.T @ normals)[1][:, 2]
    mirrored = first - 2 * (first @ normal - np.median(queries @ normal)) * normal
    candidates = np.stack([first, search_minimum(mirrored, 0.1)])
    costs = compute_costs(candidates)
    best = np.argmin(costs + [_measure_occlusion(each, points, queries) for each in candidates])
    baseline = np.abs(log_areas - log_areas.mean()).mean()
    return candidates[best] if costs[best] < CONFIG.max_density_residual * baseline else None


def is_visible_from(sensor: np.ndarray, points: np.ndarray, foreground: np.ndarray) -> bool:
    """Whether `foreground` occludes fewer of `points` from `sensor` than from positions around it.

    Both arrays are in random order. `foreground` has no planes, which occlude nothing.
    """
    points, ranges = points[: 3 * _POINT_COUNT], compute_norms(foreground - sensor)
    # Distant objects are sampled so sparsely that rays do pass through them.
    queries = foreground[ranges <= np.quantile(ranges, 0.5)][:_QUERY_COUNT]
    steps = build_orthonormal_basis(queries.mean(axis=0) - sensor + 1e-9)
    steps *= CONFIG.visibility_baseline * np.median(compute_norms(queries - sensor))
    occlusion = _measure_occlusion(sensor, points, queries)
    others = [_measure_occlusion(sensor + step, points, queries) for step in (*steps, *-steps)]
    margin = CONFIG.occlusion_margin
    return bool(
        occlusion < min(others) + margin / 2 and occlusion < 0.8 * np.median(others) - margin
    )


def _measure_occlusion(sensor: np.ndarray, points: np.ndarray, queries: np.ndarray) -> float:
    """Return the fraction of `queries` with farther points on all sides of their ray.

    From the true sensor, farther points appear only on the outer side of a silhouette.
    """
    offsets, query_offsets = ((each - sensor).astype(np.float32) for each in (points, queries))
    rays, query_rays = normalize_vectors(offsets), normalize_vectors(query_offsets)
    squared, neighbors = ops.k_nearest(query_rays, rays, _NEIGHBOR_COUNT)
    is_farther = compute_norms(offsets)[neighbors] > 1.05 * compute_norms(query_offsets)[:, None]
    counts = is_farther.sum(axis=1)
    imbalance = np.einsum("ij,ijk->ik", is_farther, rays[neighbors] - query_rays[:, None])
    is_surrounded = compute_norms(imbalance) < 0.3 * counts * np.sqrt(squared[:, -1])
    return float(np.mean(is_surrounded & (counts >= 2)))
