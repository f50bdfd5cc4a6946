"""Triangles, and the cloud that represents a mesh when it is given as a scan."""

from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError

NO_FACES = np.empty((0, 3), np.int64)
SURFACE_POINTS = 16_384


def triangulate_polygons(lengths: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return (F, 3) triangle fans, given each polygon's length and the concatenated indices."""
    corners, lengths = corners.astype(np.int64), lengths.astype(np.int64)
    if (lengths == 3).all():
        return corners.reshape(-1, 3)
    triangles = np.maximum(lengths - 2, 0)
    first = np.repeat(np.cumsum(lengths) - lengths, triangles)
    step = np.arange(len(first)) - np.repeat(np.cumsum(triangles) - triangles, triangles)
    return corners[np.stack([first, first + step + 1, first + step + 2], axis=1)]


def check_faces(faces: np.ndarray, vertex_count: int) -> None:
    if faces.ndim != 2 or faces.shape[1] != 3 or faces.dtype.kind not in "iu":
        raise PointfillError(f"faces must be (F, 3) integers, not {faces.shape} {faces.dtype}")
    if len(faces) and not 0 <= faces.min() <= faces.max() < vertex_count:
        raise PointfillError(
            f"face indices must be from 0 to {vertex_count - 1:,}, "
            f"got {faces.min():,} to {faces.max():,}"
        )


def sample_large_faces(vertices: Cloud, faces: np.ndarray) -> Cloud:
    """Return the vertices, then samples of the faces that are too large for those to represent.

    Samples have the density of `SURFACE_POINTS` over the whole surface, and the attributes of
    the corner with the largest weight. They depend on neither the pose nor the unit.
    """
    if len(faces) == 0:
        return vertices
    first, second, third = (vertices.points[corner] for corner in faces.T)
    edges = second - first, third - second, first - third
    areas = np.nan_to_num(np.linalg.norm(np.cross(*edges[:2]), axis=1) / 2, posinf=0)
    area_per_sample = areas.sum() / SURFACE_POINTS
    if not 0 < area_per_sample < np.inf:
        return vertices
    longest_squared = np.max([np.einsum("ij,ij->i", edge, edge) for edge in edges], axis=0)
    cumulative_counts = (
        np.cumsum(np.where(longest_squared > 4 * area_per_sample, areas, 0)) / area_per_sample
    )
    sampled = faces[np.searchsorted(cumulative_counts, np.arange(0.5, cumulative_counts[-1]))]
    if len(sampled) == 0:
        return vertices
    weights = np.random.default_rng(0).dirichlet(np.ones(3), len(sampled))
    samples = np.einsum("ij,ijk->ik", weights, vertices.points[sampled])
    nearest_corner = sampled[np.arange(len(sampled)), weights.argmax(axis=1)]
    extended = vertices.select(np.concatenate([np.arange(len(vertices)), nearest_corner]))
    return replace(extended, points=np.concatenate([vertices.points, samples]))
