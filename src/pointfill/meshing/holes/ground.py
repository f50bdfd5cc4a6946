"""Separation of a photogrammetry mesh from the ground that it stands on. The mesh's size is 1."""

from typing import NamedTuple

import numpy as np

from pointfill.errors import PointfillError
from pointfill.meshing.mesh import Mesh, compute_norms, dot_rows, normalize_rows

_SAMPLE_COUNT, _TRIAL_COUNT = 4000, 1000
_INLIER_DISTANCE = 0.015
_MIN_COSINE = np.cos(np.radians(45))
"""Of a ground face's normal with the plane's, and of the plane's with a given `up`."""
_MIN_GROUND_FRACTION, _MIN_ABOVE_FRACTION = 0.03, 0.15
"""The ground's fraction of the area, and the fraction of the rest that lies above it."""
_TOLERANCE_SIGMAS, _MIN_TOLERANCE = 4.0, 0.001
"""The ground's thickness: in standard deviations of its roughness, and at least."""
_SKIRT_TOLERANCES, _SKIRT_COSINE = 2.0, 0.8
"""Nearly level faces are ground up to this many thicknesses."""
_MIN_BODY_FRACTION = 0.1
"""A separate body that stands on the ground stays if it has this fraction of the largest's area."""


class Ground(NamedTuple):
    """What `find_ground` found.

    Attributes:
        up: (3,) the ground's unit normal.
        is_object: (F,) mask of the faces that are neither ground nor floaters.
        is_low: (V,) mask of the vertices at or below the ground.
    """

    up: np.ndarray
    is_object: np.ndarray
    is_low: np.ndarray


def find_ground(mesh: Mesh, up: np.ndarray | None) -> Ground:
    """Find the largest plane whose faces point toward the rest of an outward-oriented mesh."""
    area_vectors, rng = mesh.area_vectors(), np.random.default_rng(0)
    areas, normals = compute_norms(area_vectors), normalize_rows(area_vectors)
    sampled = rng.choice(len(areas), _SAMPLE_COUNT, p=areas / areas.sum())
    barycentric = rng.dirichlet(np.ones(3), _SAMPLE_COUNT)
    points = np.einsum("ij,ijk->ik", barycentric, mesh.vertices[mesh.faces[sampled]])
    up, is_inlier = _detect_ground_plane(points, normals[sampled], up, rng)

    # Real ground is seldom flat, so heights are measured from a paraboloid.
    tangents = np.linalg.svd(up[None])[2][1:]

    def compute_basis(positions: np.ndarray) -> np.ndarray:
        u, v = tangents @ positions.T
        return np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)

    basis, is_level = compute_basis(points), normals[sampled] @ up > _MIN_COSINE
    for _ in range(6):
        coefficients = np.linalg.lstsq(basis[is_inlier], points[is_inlier] @ up, rcond=1e-3)[0]
        residuals = np.abs(points @ up - basis @ coefficients)
        sigma = 1.48 * np.median(residuals[is_inlier])
        tolerance = max(_TOLERANCE_SIGMAS * sigma, _MIN_TOLERANCE)
        is_inlier = is_level & (residuals < tolerance)
    heights = (mesh.vertices @ up - compute_basis(mesh.vertices) @ coefficients) / tolerance
    is_low = heights < _SKIRT_TOLERANCES

    tops = heights[mesh.faces].max(axis=1)
    is_above = tops > np.where(normals @ up > _SKIRT_COSINE, _SKIRT_TOLERANCES, 1)
    labels = mesh.select_faces(is_above).label_bodies()[mesh.faces[:, 0]]
    is_standing = np.bincount(labels, is_above & is_low[mesh.faces].any(axis=1)) > 0
    body_areas = np.bincount(labels, areas * is_above) * is_standing
    if not body_areas.any():
        raise PointfillError("remove_ground found a ground plane, but nothing that stands on it")
    is_kept = body_areas >= _MIN_BODY_FRACTION * body_areas.max()
    return Ground(up, is_above & is_kept[labels], is_low)


def _detect_ground_plane(
    points: np.ndarray, normals: np.ndarray, up: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The plane's unit normal and the (N,) mask of its inliers, by RANSAC."""
    first, second, third = rng.integers(len(points), size=(3, _TRIAL_COUNT))
    spans = np.cross(points[second] - points[first], points[third] - points[first])
    spans *= np.sign(dot_rows(spans, normals[first]))[:, None]
    # A small ground is seldom hit three times, so half the trials take one face's own normal.
    candidates = normalize_rows(np.where(first[:, None] % 2, spans, normals[first]))
    heights = candidates @ points.T - dot_rows(candidates, points[first])[:, None]
    is_inlier = (np.abs(heights) < _INLIER_DISTANCE) & (candidates @ normals.T > _MIN_COSINE)
    above, below = (np.sum(sign * heights > _INLIER_DISTANCE, axis=1) for sign in (1, -1))
    ground_fractions, above_fractions = is_inlier.mean(axis=1), above / (above + below + 1)
    is_valid = (ground_fractions > _MIN_GROUND_FRACTION) & (above_fractions > _MIN_ABOVE_FRACTION)
    if up is not None:
        is_valid &= candidates @ up > _MIN_COSINE
    if not is_valid.any():
        direction = "" if up is None else f" across up={up.round(3).tolist()}"
        raise PointfillError(f"remove_ground found no plane{direction} with an object above it")
    best = np.argmax(is_valid * ground_fractions * above_fractions**2)
    inliers = points[is_inlier[best]]
    normal = np.linalg.svd(inliers - inliers.mean(axis=0), full_matrices=False)[2][2]
    return normal * np.sign(normal @ candidates[best]), is_inlier[best]
