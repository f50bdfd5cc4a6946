"""A test of whether an organized cloud is still in its sensor's frame."""

import numpy as np

from pointfill.cloud import Cloud

SAMPLE_POINTS = 2048
MIN_POINT_COUNT = 12  # Twice what a camera's resection needs. Fewer cannot contradict their file.
MAX_RELATIVE_ERROR = 0.05  # Of the spread of the pixels: more than a wide lens leaves unexplained.
# The origin may fit this much worse than the best center: a factor, plus pixels.
MAX_ERROR_RATIO, ROUNDING_PIXELS = 1.5, 0.05
BEAM_TOLERANCE = np.radians(0.5)  # A lidar's lasers sit a few centimeters from its origin.


def is_in_sensor_frame(cloud: Cloud) -> bool:
    """Return whether a pinhole camera or a spinning lidar at the origin explains the grid."""
    assert cloud.grid
    valid = np.flatnonzero(np.isfinite(cloud.points).all(axis=1) & cloud.points.any(axis=1))
    if len(valid) < MIN_POINT_COUNT:
        return True
    indices = np.random.default_rng(0).choice(valid, min(len(valid), SAMPLE_POINTS), replace=False)
    points = cloud.points[indices] / np.abs(cloud.points[indices]).max()
    pixels = np.stack(np.divmod(indices, cloud.grid[1]), axis=1)
    return _is_pinhole(points, pixels - pixels.mean(axis=0)) or _is_spinning_lidar(points, pixels)


def _is_pinhole(points: np.ndarray, pixels: np.ndarray) -> bool:
    """Compare a resection whose center is the origin with one whose center is free."""
    origin_error = _compute_reprojection_error(points, pixels)
    free_error = _compute_reprojection_error(
        np.pad(points, ((0, 0), (0, 1)), constant_values=1), pixels
    )
    return origin_error <= min(
        MAX_RELATIVE_ERROR * pixels.std(), MAX_ERROR_RATIO * free_error + ROUNDING_PIXELS
    )


def _compute_reprojection_error(points: np.ndarray, pixels: np.ndarray) -> float:
    """Return the RMS error in pixels of the direct linear transform."""
    whitened, zero = np.linalg.svd(points, full_matrices=False)[0], np.zeros_like(points)
    scale = pixels.std()
    u, v = (pixels / scale).T[:, :, None]
    system = np.block([[whitened, zero, -u * whitened], [zero, whitened, -v * whitened]])
    camera = np.linalg.svd(system, full_matrices=False)[2][-1].reshape(3, -1)
    projected = whitened @ camera.T
    errors = projected[:, :2] / projected[:, 2:] * scale - pixels
    is_in_front = (projected[:, 2] > 0).all() or (projected[:, 2] < 0).all()
    return float(np.sqrt(np.mean(errors**2))) if is_in_front else np.inf


def _is_spinning_lidar(points: np.ndarray, pixels: np.ndarray) -> bool:
    """Return whether the points surround the z axis with one elevation per row or column."""
    x, y, z = points.T
    if np.abs(np.exp(1j * np.arctan2(y, x)).mean()) > 0.9:  # Under a quarter of a turn.
        return False
    elevations = np.arctan2(z, np.hypot(x, y))
    for beams in pixels.T:
        means = np.bincount(beams, elevations)[beams] / np.bincount(beams)[beams]
        is_populated = np.bincount(beams)[beams] >= 4
        if (
            is_populated.mean() > 0.5
            and np.quantile(np.abs(elevations - means), 0.9) < BEAM_TOLERANCE
        ):
            return True
    return False
