"""A scan's noise, which decides where its points are more accurate than the model.

Lengths are in the scan's local frame, where its longest side is 1.
"""

from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.neighborhoods import compute_pca
from pointfill.inference.object_scan import ObjectScan
from pointfill.meshing.mesh import compute_norms

_MAX_POINTS = 400_000
"""Noise is measured on a subsample of this size, so that a patch is wider than it is thick."""
_PROBE_COUNT = 160
_REFERENCE_SPACING = 0.004
"""Residuals are scaled to this point spacing, since denser points average more noise away."""
_NOISE_NEIGHBORS, _NOISE_RANGE = 16, (0.00065, 0.0009)
"""Patches of adjacent points, and the median residuals over which the scan's weight falls to 0."""
_BASELINE_QUANTILE, _OUTLIER_RATIO = 0.2, 3.0
"""A residual this many times that quantile comes from a crease or a thin part, and is ignored."""
_CURVATURE_RESIDUAL = 0.04
"""As a fraction of the point spacing: the residual that a noise-free surface may have."""
_WAVE_NEIGHBORS, _WAVE_VOXEL_SIZE, _WAVE_RANGE = 32, 1 / 104, (0.0011, 0.0015)
"""The same for patches 6% wide, which hold a depth camera's waves. Their lower quartile counts,
since many of them also hold a crease or both sides of a thin part."""
_PLANE_NEIGHBORS, _PLANE_PROBE_COUNT, _PLANE_QUANTILE = 8, 320, 0.3
"""The smallest patches, of which some fit on one side of a thin part, and their quantile."""
_MAX_PLANE_VARIANCE = 0.1
"""The ratio of a planar patch's two smallest variances. A patch round a rod has a higher one."""
_MIN_PLANE_FRACTION = 0.1
"""With fewer planar patches, they may be planar by chance."""
_EXACT_RESIDUAL = 1e-5
"""Less than any sensor's noise."""
_MIN_WEIGHT = 0.25
"""A scan with no higher weight is not worth a fine mesh."""


class MeasuredSurface(NamedTuple):
    """The measured points of an object, at full density, and their estimated noise.

    Attributes:
        cloud: The points, in the user's coordinates.
        probes: (P, 3) a uniform sample of them in the local frame.
        probe_weights: (P,) 1 where the points are more accurate than the model, falling to 0.
        noise: The standard deviation along the normals.
        spacing: The median distance between adjacent points.
        is_undersampled: The points are accurate, but most of their neighborhoods span a crease or
            both sides of a thin part, so they give no normals.
    """

    cloud: Cloud
    probes: np.ndarray
    probe_weights: np.ndarray
    noise: float
    spacing: float
    is_undersampled: bool = False


def measure_surface(scan: ObjectScan, cloud: Cloud) -> MeasuredSurface | None:
    """Estimate the noise of `cloud`, the measured part of `scan`.

    The scan has full weight where it is smooth at either of two scales: an intricate shape is
    rough only at the larger, and slightly misregistered views only at the smaller. A scan that is
    rough at both is undersampled, not noisy, if it is mostly thin and its planar parts are smooth.

    Returns:
        None if the model is more accurate than the points everywhere.
    """
    if len(cloud) < _PROBE_COUNT:
        return None
    points = scan.frame.to_local(sample_distinct_points(cloud.points, _MAX_POINTS))
    if len(points) < _PROBE_COUNT:
        return None
    probes = points[:_PROBE_COUNT]
    noise, spacing = _estimate_noise_and_spacing(probes, points)
    scale = np.sqrt(spacing / _REFERENCE_SPACING)
    weights = _compute_probe_weights(probes, points, noise, scale)
    if is_undersampled := bool(weights.max() < _MIN_WEIGHT):
        if not _is_mostly_thin(probes, points):
            return None
        noise, weights = _estimate_plane_noise(points), np.ones_like(weights)
        if scale * noise > _NOISE_RANGE[0]:
            return None
    if len(points) == _MAX_POINTS:
        spacing *= np.sqrt(len(points) / len(cloud))
    weights = weights.astype(np.float32)
    return MeasuredSurface(cloud, probes, weights, noise, spacing, is_undersampled)


def _compute_probe_weights(
    probes: np.ndarray, points: np.ndarray, noise: float, scale: float
) -> np.ndarray:
    """(P,) weights from 0 to 1. `scale` converts a residual to `_REFERENCE_SPACING`."""
    if scale * noise > _WAVE_RANGE[1]:  # Wider patches have larger residuals.
        return np.zeros(len(probes))
    thinned = points.take(ops.voxel_downsample(points, _WAVE_VOXEL_SIZE), axis=0)
    if len(thinned) < _WAVE_NEIGHBORS:
        return np.zeros(len(probes))
    patches = ops.k_nearest(probes, thinned, _WAVE_NEIGHBORS)[1]
    regions = ops.k_nearest(probes, probes, _PROBE_COUNT // 2)[1]
    residuals = np.sort(_compute_quadric_residuals(thinned, patches)[regions], axis=1)
    return np.maximum(
        np.interp(scale * noise, _NOISE_RANGE, [1, 0]),
        np.interp(scale * residuals[:, regions.shape[1] // 4], _WAVE_RANGE, [1, 0]),
    )


def _is_mostly_thin(probes: np.ndarray, points: np.ndarray) -> bool:
    """Whether most wide patches span a crease or a thin part. Noise alone leaves them planar."""
    variances = compute_pca(points, ops.k_nearest(probes, points, _WAVE_NEIGHBORS)[1])[1]
    return bool(np.mean(_find_planar_patches(variances)) < 0.5)


def _estimate_plane_noise(points: np.ndarray) -> float:
    """The standard deviation of the smallest planar patches, or infinity if there are too few."""
    patches = ops.k_nearest(points[:_PLANE_PROBE_COUNT], points, _PLANE_NEIGHBORS)[1]
    _, variances, axes = compute_pca(points, patches)
    residuals = np.sqrt(variances[:, 0])
    is_planar = _find_planar_patches(variances) & ~_find_terraces(axes[:, 0], residuals)
    if np.mean(is_planar) < _MIN_PLANE_FRACTION:
        return np.inf
    return float(np.quantile(residuals[is_planar], _PLANE_QUANTILE))


def _find_planar_patches(variances: np.ndarray) -> np.ndarray:
    """(P,) mask, from the patches' (P, 3) ascending variances."""
    return variances[:, 0] < _MAX_PLANE_VARIANCE * variances[:, 1]


def _estimate_noise_and_spacing(probes: np.ndarray, points: np.ndarray) -> tuple[float, float]:
    """The standard deviation of adjacent points about a smooth surface, and their distance."""
    squared, patches = ops.k_nearest(probes, points, _NOISE_NEIGHBORS)
    spacing = float(np.sqrt(np.pi * np.median(squared[:, -1]) / (_NOISE_NEIGHBORS - 0.5)))
    residuals = np.sort(_compute_quadric_residuals(points, patches))
    max_residual = _OUTLIER_RATIO * residuals[int(_BASELINE_QUANTILE * len(residuals))]
    variance = np.median(residuals[residuals <= max_residual]) ** 2
    return float(np.sqrt(max(variance - (_CURVATURE_RESIDUAL * spacing) ** 2, 0))), spacing


def _compute_quadric_residuals(points: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """(P,) the standard deviation of each of (P, K) patches about its least-squares paraboloid."""
    centers, variances, axes = compute_pca(points, patches)
    scales = np.sqrt(variances[:, 2:, None]) + 1e-12
    offsets = (points[patches] - centers[:, None]) / scales
    heights, u, v = (offsets @ axes.swapaxes(1, 2)).transpose(2, 0, 1)
    basis = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
    gram = basis @ basis.swapaxes(1, 2) + 1e-9 * np.eye(6)
    fitted = (np.linalg.solve(gram, basis @ heights[..., None]) * basis).sum(axis=1)
    residuals = scales.ravel() * compute_norms(heights - fitted) / np.sqrt(patches.shape[1] - 6)
    is_terrace = _find_terraces(axes[:, 0], residuals)
    if np.mean(is_terrace) < 0.6:
        residuals[is_terrace] = np.median(residuals[~is_terrace])
    else:
        residuals[:] = np.std(centers[is_terrace] @ axes[is_terrace.argmax(), 0])
    return residuals


def _find_terraces(normals: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(P,) mask of the largest set of exact and parallel patches.

    Quantized depths form such patches, which hide their noise.
    """
    normals = normals * (residuals < _EXACT_RESIDUAL)[:, None]
    is_parallel = np.abs(normals @ normals.T) > 0.99999
    return is_parallel[is_parallel.sum(axis=1).argmax()]
