"""Surface samples of a completed object, with their displacement in each of the model's variants.

A network pass for each variant would take seconds. A variant here is the solid with its hidden
side stretched to a box that the model draws, and shifted by the error that its confidence implies.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pointfill import ops
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing.mesh import Mesh, compute_norms, normalize_rows

VARIANT_COUNT = 32
SAMPLE_SPACING = 0.0035
"""In meters. A finger is three times as thick, so it cannot pass between the samples."""
_MAX_SAMPLES = 12_000
_HIDDEN_DISTANCE = 0.08
"""In object sizes: the distance from the scan at which a point is no longer tied to it."""
_MAX_SHAPE_ERROR = 0.025
"""In object sizes: the standard deviation of a hidden point with a confidence of 0."""
_MEASURED_NORMAL_ERROR, _HIDDEN_NORMAL_ERROR = np.radians([7.0, 16.0])
"""The standard deviation of a normal's direction: on the scan, and at a confidence of 0."""


class UncertainSurface(NamedTuple):
    """Uniform samples of a solid's surface, in meters.

    Attributes:
        points, normals: (N, 3), in random order. Normals point outward.
        offsets: (N, VARIANT_COUNT) displacements along the normal.
        normal_errors: (N,) standard deviations of the normals' directions, in radians.
        sample_area: The area that each sample represents.
        center_of_mass: (3,) of the solid, at uniform density.
    """

    points: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray
    normal_errors: np.ndarray
    sample_area: float
    center_of_mass: np.ndarray


def sample_uncertain_surface(
    completion: ObjectCompletion, mesh: Mesh, meters_per_unit: float, seed: int
) -> UncertainSurface:
    """Sample `mesh`, the solid of `completion`, both in the scene's coordinates."""
    rng, frame = np.random.default_rng(seed), completion.object_scan.frame
    area_vectors = mesh.area_vectors()
    cumulative_areas = np.cumsum(compute_norms(area_vectors))
    area = cumulative_areas[-1] * meters_per_unit**2
    count = int(np.clip(area / SAMPLE_SPACING**2, 200, _MAX_SAMPLES))
    strata = (rng.permutation(count) + 0.5) / count
    faces = np.searchsorted(cumulative_areas, strata * cumulative_areas[-1])
    points = np.einsum(
        "ij,ijk->ik", rng.dirichlet(np.ones(3), count), mesh.vertices[mesh.faces[faces]]
    )
    normals = normalize_rows(area_vectors[faces])
    offsets, uncertainty = _sample_offsets(
        completion, frame.to_local(points), normals @ frame.axes.T, rng
    )
    # By the divergence theorem, the solid is a sum of cones from any apex to the samples.
    arms = points - frame.origin
    cone_volumes = np.einsum("ij,ij->i", arms, normals)
    center_of_mass = frame.origin + 0.75 * cone_volumes @ arms / max(cone_volumes.sum(), 1e-30)
    return UncertainSurface(
        points * meters_per_unit,
        normals,
        offsets * (frame.size * meters_per_unit),
        np.interp(uncertainty, [0, 1], [_MEASURED_NORMAL_ERROR, _HIDDEN_NORMAL_ERROR]),
        area / count,
        np.clip(center_of_mass, points.min(axis=0), points.max(axis=0)) * meters_per_unit,
    )


def _sample_offsets(
    completion: ObjectCompletion, points: np.ndarray, normals: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets in the local frame, and each point's uncertainty from 0 to 1."""
    prediction, scan = completion.prediction, completion.object_scan.observation.points
    low, high = points.min(axis=0), points.max(axis=0)
    size = (high - low).max()
    hidden = np.minimum(np.sqrt(ops.nearest(points, scan)[0]) / (_HIDDEN_DISTANCE * size), 1)
    uncertainty = hidden
    if prediction.confidence is not None:
        nearest = ops.nearest(points, prediction.points)[1]
        uncertainty = hidden * (1 - prediction.confidence[nearest])
    deviates = ndtri((rng.permutation(VARIANT_COUNT) + 0.5) / VARIANT_COUNT)
    offsets = np.outer(uncertainty * (_MAX_SHAPE_ERROR * size), deviates)
    if prediction.field is not None:
        bounds = prediction.field.sample_bounds(VARIANT_COUNT, int(rng.integers(2**31)))
        shifts = bounds - np.median(bounds, axis=0)
        # Each half of the solid moves with its side of the box, in proportion to its position.
        positions = (2 * points - low - high) / np.maximum(high - low, 1e-6)
        weights = np.stack([np.maximum(-positions, 0), np.maximum(positions, 0)], axis=1)
        weights *= (hidden[:, None] * normals)[:, None]
        offsets += weights.reshape(-1, 6) @ shifts.reshape(-1, 6).T
    return offsets, uncertainty
