"""Estimation of a scan's sensor position, as the position with the minimum self-occlusion."""

import numpy as np

from pointfill import ops
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.ops.jit import clamp, kernel

_COARSE_POINTS, _FINE_POINTS = 2500, 8000
_DIRECTION_COUNT, _ITERATION_COUNT, _CANDIDATE_COUNT = 300, 9, 20
_INITIAL_DISTANCE, _FAR = 2.8, 1e9
"""In the scan's sizes: where the search starts, and the depth of an empty pixel."""
_DISTANCE_BIAS = 1.3
"""The median ratio of the search's distance to the true one, on simulated scans."""


def estimate_sensor_positions(points: np.ndarray) -> np.ndarray:
    """(2, 3) likely sensor positions for a scan of about unit size, the likelier first.

    They lie on opposite sides, because a surface looks much the same from behind.
    """
    center = points.mean(axis=0)
    points = points - center
    coarse, fine = points[:_COARSE_POINTS], points[:_FINE_POINTS]
    directions = _sample_fibonacci_sphere(_DIRECTION_COUNT)
    costs = compute_occluded_fractions(
        coarse, _INITIAL_DISTANCE * directions, 0.55 * estimate_point_spacing(coarse)
    )
    first = directions[costs.argmin()]
    second = directions[np.where(directions @ first < -0.5, costs, np.inf).argmin()]
    # Just under the distance between the sensor's rays, so that only true overlaps share a pixel.
    pixel = 0.8 * float(np.sqrt(np.median(ops.k_nearest(fine[:400], fine, 2)[0][:, 1])))
    sensors = np.stack([_refine_sensor(fine, start, pixel) for start in (first, second)])
    return (
        sensors[np.argsort(compute_occluded_fractions(fine, sensors, pixel))] / _DISTANCE_BIAS
        + center
    )


def compute_occluded_fractions(points: np.ndarray, sensors: np.ndarray, pixel: float) -> np.ndarray:
    """(S,) fraction of the centered points that are occluded from each sensor."""
    cameras = np.ascontiguousarray(
        build_orthonormal_basis(-sensors.T).transpose(2, 0, 1), np.float32
    )
    distances = np.linalg.norm(sensors, axis=1).astype(np.float32)
    columns = np.ascontiguousarray(points.T, np.float32)
    pixel, fractions = max(pixel, 0.003), np.empty(len(sensors))
    side = int(2.4 / pixel) + 1
    image = np.full(side * side, _FAR, np.float32)
    buffers = np.empty(len(points), np.uint32), np.empty(len(points), np.float32)
    _accumulate_occlusion(columns, cameras, distances, pixel, side, image, *buffers, fractions)
    return fractions


def _refine_sensor(points: np.ndarray, direction: np.ndarray, pixel: float) -> np.ndarray:
    """A random search over two angles and the inverse distance.

    Each iteration moves to a weighted mean and snaps to a lattice, so that rounding errors in the
    scan rarely change the result.
    """
    rng, axes = np.random.default_rng(0), build_orthonormal_basis(direction)

    def to_positions(candidates: np.ndarray) -> np.ndarray:
        rays = axes[2] + candidates[:, :2] @ axes[:2]
        return rays / np.linalg.norm(rays, axis=1, keepdims=True) / candidates[:, 2:]

    best, step_size = np.array([0, 0, 1 / _INITIAL_DISTANCE]), np.array([0.15, 0.15, 0.2])
    for _ in range(_ITERATION_COUNT):
        candidates = best + step_size * rng.normal(size=(_CANDIDATE_COUNT, 3))
        candidates[:, 2] = candidates[:, 2].clip(0.1, 0.75)
        costs = compute_occluded_fractions(points, to_positions(candidates), pixel)
        weights = np.exp(-3 * (costs - costs.min()) / (costs.std() + 2 / len(points)))
        best, step_size = weights @ candidates / weights.sum(), step_size * [0.72, 0.72, 0.8]
        best = np.round(2 * best / step_size) * step_size / 2
    return to_positions(np.maximum(best, [-9, -9, 0.1])[None])[0]


def _sample_fibonacci_sphere(count: int) -> np.ndarray:
    z = (2 * np.arange(count) + 1) / count - 1
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - z * z)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), z], axis=1)


@kernel(fastmath=True)
def _accumulate_occlusion(
    columns: np.ndarray,
    cameras: np.ndarray,
    distances: np.ndarray,
    pixel: float,
    side: int,
    image: np.ndarray,
    cells: np.ndarray,
    depths: np.ndarray,
    fractions: np.ndarray,
) -> None:
    """A z-buffer for each camera. A point five pixels behind another counts as fully occluded."""
    middle, last, step = np.float32(side / 2), np.float32(side - 1), np.float32(pixel)
    zero, far, full = np.float32(0), np.float32(_FAR), np.float32(5) * step
    for s in range(len(cameras)):
        rotation, distance = cameras[s], distances[s]
        for i in range(len(cells)):
            x, y, z = columns[0, i], columns[1, i], columns[2, i]
            depth = clamp(
                rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z + distance, step, far
            )
            scale = distance / (depth * step)
            row = clamp(
                (rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z) * scale + middle,
                zero,
                last,
            )
            column = clamp(
                (rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z) * scale + middle,
                zero,
                last,
            )
            depths[i], cells[i] = depth, np.int32(row) * np.int32(side) + np.int32(column)
        for i in range(len(cells)):
            image[cells[i]] = min(image[cells[i]], depths[i])
        total = zero
        for i in range(len(cells)):
            total += min(depths[i] - image[cells[i]], full)
        for i in range(len(cells)):
            image[cells[i]] = far
        fractions[s] = total / (full * len(cells))
