"""A scan as oriented surface elements, each with a weight for its noise.

Lengths are in the scan's local frame, where its longest side is 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import compute_pca
from pointfill.inference.object_scan import ObjectScan
from pointfill.meshing.mesh import compute_norms, dot_rows, normalize_rows
from pointfill.meshing.noise import MeasuredSurface
from pointfill.ops.jit import kernel
from pointfill.structures import Observation

_OUTLIER_DISTANCE = 2.5
"""In spacings of the model's input: how far from it a point counts as an outlier."""
_NORMAL_NEIGHBORS = 12
_THICKNESS_RANGE = 0.25, 0.55
"""Ratios of a neighborhood's two smallest variances, from a plane or a crease to a wire."""
_LINE_VARIANCE = 0.04
"""This fraction of the largest variance is added to the smallest, so that a line is a wire."""
_VISIBILITY_TOLERANCE = 0.004
"""A point this far behind a depth image's surface has 1/e of a visible point's vote."""
_SENSOR_VOTE, _NEIGHBOR_VOTE = 4.0, 3.0
"""Weights for a normal's sign, where the model's has 1."""
_ORIENTATION_SWEEPS = 4


class Surfels(NamedTuple):
    """Points of a scan after averaging within voxels. All arrays are float32.

    Attributes:
        points: (N, 3).
        normals: (N, 3) unit vectors that point out of the object.
        counts: (N,) the number of scanned points in each.
        spacings: (N,) the distance to the adjacent surfels.
        weights: (N,) 1 where the scan is more accurate than the model, falling to 0 with noise.
        nonplanarity: (N,) from 0 to 1. It is 1 on a wire or a rim, whose normal is unreliable.
    """

    points: np.ndarray
    normals: np.ndarray
    counts: np.ndarray
    spacings: np.ndarray
    weights: np.ndarray
    nonplanarity: np.ndarray


def build_surfels(
    scan: ObjectScan,
    measured: MeasuredSurface,
    voxel_size: float,
    compute_gradients: Callable[[np.ndarray], np.ndarray],
) -> Surfels:
    """Average the measured points within voxels, drop the outliers and estimate oriented normals.

    Args:
        compute_gradients: Maps (N, 3) points to the model's outward directions, whose norms are up
            to about 1.
    """
    observation = scan.observation
    local = scan.frame.to_local(measured.cloud.points)
    low, high = observation.points.min() - 0.5, observation.points.max() + 0.5
    points, counts, sources = _average_voxels(local.clip(low, high), voxel_size)
    max_distance = _OUTLIER_DISTANCE * max(scan.point_spacing, voxel_size)
    is_inlier = ops.nearest(points, observation.points)[0] < max_distance**2
    points, counts, sources = points[is_inlier], counts[is_inlier], sources[is_inlier]

    squared, neighbors = ops.k_nearest(points, points, min(_NORMAL_NEIGHBORS, len(points)))
    _, variances, axes = compute_pca(points, neighbors)
    normals, gradients = axes[:, 0].astype(np.float32), compute_gradients(points)
    votes = dot_rows(normals, gradients) / np.maximum(compute_norms(gradients), 0.5)
    votes += _SENSOR_VOTE * _compute_sensor_votes(points, normals, observation)
    if (given := measured.cloud.attributes.get("normal")) is not None and given.shape[1:] == (3,):
        given = normalize_rows(np.nan_to_num(given[sources] @ scan.frame.axes.T))
        cosines = dot_rows(normals, given)
        # A file's normals count as far as their signs agree, or disagree, with the other votes.
        votes += _SENSOR_VOTE * np.mean(cosines * np.sign(votes)) * cosines
    normals[_propagate_signs(points, normals, neighbors, votes.astype(np.float32)) < 0] *= -1

    spacings = np.sqrt(squared[:, -1] * np.float32(np.pi / squared.shape[1]))
    thickness = (variances[:, 0] + _LINE_VARIANCE * variances[:, 2]) / (variances[:, 1] + 1e-30)
    nonplanarity = np.interp(thickness, _THICKNESS_RANGE, [0, 1]).astype(np.float32)
    weights = measured.probe_weights[ops.nearest(points, measured.probes)[1]]
    return Surfels(points, normals, counts, spacings, weights, nonplanarity)


def _average_voxels(
    points: np.ndarray, voxel_size: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each occupied voxel's mean, its number of points, and the index of one of them."""
    x, y, z = (((axis - axis.min()) / voxel_size).astype(np.int64) for axis in points.T)
    keys = x << 42 | y << 21 | z
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts = np.diff(starts, append=len(keys)).astype(np.float32)
    means = np.add.reduceat(points.take(order, axis=0), starts, dtype=np.float64) / counts[:, None]
    return means.astype(np.float32), counts, order[starts]


def _compute_sensor_votes(
    points: np.ndarray, normals: np.ndarray, observation: Observation
) -> np.ndarray:
    """(N,) sums of the normals' cosines with the directions to the sensors that see them."""
    if observation.sensor is not None:
        return dot_rows(normals, normalize_rows(observation.sensor - points))
    votes = np.zeros(len(points), np.float32)
    for image in observation.images:
        depths = image.compute_depth_behind(points) / np.float32(_VISIBILITY_TOLERANCE)
        visible = np.flatnonzero(np.abs(depths) < 2.5)
        directions = normalize_rows(image.sensor - points.take(visible, axis=0))
        cosines = dot_rows(normals.take(visible, axis=0), directions)
        votes[visible] += cosines * np.exp(-(depths[visible] ** 2))
    return votes


@kernel(fastmath=True)
def _propagate_signs(
    points: np.ndarray, normals: np.ndarray, neighbors: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """(N,) beliefs from -1 to 1 that each normal points outward, by mean-field iteration.

    Neighbors on one smooth sheet agree. One that lies along the normal may be on the other side
    of a thin part, and has no influence.
    """
    count, neighbor_count = neighbors.shape
    couplings = np.zeros((count, neighbor_count), np.float32)
    for i in range(count):
        for rank in range(1, neighbor_count):
            j, cosine, height, squared = neighbors[i, rank], 0.0, 0.0, 1e-30
            for axis in range(3):
                offset = points[j, axis] - points[i, axis]
                cosine += normals[i, axis] * normals[j, axis]
                height += normals[i, axis] * offset
                squared += offset * offset
            coplanarity = max(1 - 3 * height * height / squared, 0.0)
            couplings[i, rank] = _NEIGHBOR_VOTE / neighbor_count * cosine * coplanarity
    beliefs = np.zeros(count, np.float32)
    for sweep in range(_ORIENTATION_SWEEPS):
        for step in range(count):
            i = count - 1 - step if sweep % 2 else step
            total = votes[i]
            for rank in range(1, neighbor_count):
                total += couplings[i, rank] * beliefs[neighbors[i, rank]]
            beliefs[i] = min(max(total, -1.0), 1.0)
    return beliefs
