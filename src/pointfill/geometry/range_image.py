"""Range images, which separate observed free space from occluded space."""

import math

import numpy as np

from pointfill import ops
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.vector_math import compute_centroid, transform_points
from pointfill.ops.jit import clamp, kernel

_MAX_PIXELS = 1024
_CONTEXT_RADIUS = 1.3
"""In object sizes: the context that is kept on each side of an object."""
_MIN_RAYS = 16


class RangeImage:
    """A scan as a range image from its sensor.

    The projection is stereographic, so it is also valid for a sensor close to the scan.

    Args:
        points: (N, 3) in a frame where float32 is precise enough.
        sensor: (3,) in the same frame.
        spacing: The distance between neighboring points. Each point covers that much.
    """

    def __init__(self, points: np.ndarray, sensor: np.ndarray, spacing: float) -> None:
        self.sensor = np.asarray(sensor, np.float32)
        forward = compute_centroid(points) - self.sensor + 1e-9
        self._camera = build_orthonormal_basis(forward).astype(np.float32)
        projected = self._project_points(points)
        # A 360-degree scan would make the image unbounded, so keep 150 degrees from its axis.
        projected = projected.compress(projected[0] ** 2 + projected[1] ** 2 < 3.75**2, axis=1)
        self._rays = projected
        low, high = projected[:2].min(axis=1), projected[:2].max(axis=1)
        footprint = spacing / (2 * projected[2].mean())
        self._pixel = float(max(footprint / 2, (high - low).max() / _MAX_PIXELS))
        self._corner = low - np.float32(3 * self._pixel)
        rows, columns = ((high - low) / self._pixel + 7).astype(int)
        self._ranges = np.full((rows, columns), np.inf, np.float32)
        _splat_ranges(projected, self._corner, self._pixel, self._ranges)

    def compute_depth_behind(self, queries: np.ndarray) -> np.ndarray:
        """(Q,) how far each query lies behind the scan along its ray.

        It is negative in observed free space, and -inf outside the scan's silhouette.
        """
        projected = self._project_points(queries)
        _subtract_ranges(projected, self._corner, self._pixel, self._ranges)
        return projected[2]

    def is_free_space(self, queries: np.ndarray, tolerance: float) -> np.ndarray:
        """(Q,) mask of the queries that lie over `tolerance` in front of the scan."""
        depths = self.compute_depth_behind(queries)
        return np.isfinite(depths) & (depths < -tolerance)

    def is_on_free_ray(self, queries: np.ndarray, tolerance: float) -> np.ndarray:
        """(Q,) mask of the queries on a ray, over `tolerance` in front of its end point.

        It is slower than `is_free_space`, in whose image a near edge covers the rays beside it.
        """
        projected = self._project_points(queries)
        squared, ray = ops.nearest(
            _get_image_coordinates(projected), _get_image_coordinates(self._rays)
        )
        return (squared < (0.8 * self._pixel) ** 2) & (
            projected[2] < self._rays[2, ray] - tolerance
        )

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        """(3, N): two image coordinates and the range."""
        projected = np.empty((3, len(points)), np.float32)
        flat = np.ascontiguousarray(points, np.float32).ravel()
        _project_points(flat, self.sensor, self._camera, projected)
        return projected


def build_local_range_image(points: np.ndarray, sensor: np.ndarray) -> RangeImage | None:
    """Return the range image around a unit object at the origin, or None if it is out of view."""
    offsets = transform_points(points, origin=sensor)
    ranges, distance = np.sqrt(np.square(offsets) @ np.ones(3, np.float32)), np.linalg.norm(sensor)
    axial_depths = offsets @ -sensor
    in_view = np.flatnonzero(
        axial_depths > ranges * (distance**2 / np.hypot(distance, _CONTEXT_RADIUS))
    )
    if len(in_view) < _MIN_RAYS:
        return None
    # The rays' spacing is measured on those that pass nearest to the object.
    cosines = axial_depths[in_view] / ranges[in_view]
    central = in_view[np.argpartition(-cosines, min(len(in_view), 1024) - 1)[:1024]]
    angle = max(estimate_point_spacing(offsets[central] / ranges[central, None]), 1e-5)
    return RangeImage(points.take(in_view, axis=0), sensor, angle * float(ranges[in_view].mean()))


def _get_image_coordinates(projected: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(projected.T * np.array([1, 1, 0], np.float32))


@kernel(fastmath=True)
def _project_points(
    flat: np.ndarray, sensor: np.ndarray, rotation: np.ndarray, projected: np.ndarray
) -> None:
    """`flat` is one-dimensional, because the loop is vectorized only with a constant stride."""
    for i in range(projected.shape[1]):
        index = np.uint64(3 * i)
        x = flat[index] - sensor[0]
        y = flat[index + np.uint64(1)] - sensor[1]
        z = flat[index + np.uint64(2)] - sensor[2]
        distance = math.sqrt(x * x + y * y + z * z)
        # The tiny terms send the ray straight behind the sensor off the image.
        forward = rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z
        denominator = max(forward + distance, np.float32(1e-12))
        across = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z + np.float32(1e-8)
        down = rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z
        projected[0, i], projected[1, i] = across / denominator, down / denominator
        projected[2, i] = distance


@kernel
def _splat_ranges(
    projected: np.ndarray, corner: np.ndarray, pixel: float, image: np.ndarray
) -> None:
    """Keep the minimum range in the 3 x 3 pixels around each point."""
    for i in range(projected.shape[1]):
        top = np.int64((projected[0, i] - corner[0]) / pixel) - 1
        left, distance = np.int64((projected[1, i] - corner[1]) / pixel) - 1, projected[2, i]
        for down in range(3):
            for across in range(3):
                index = np.uint64(top + down), np.uint64(left + across)
                image[index] = distance if distance < image[index] else image[index]


@kernel
def _subtract_ranges(
    projected: np.ndarray, corner: np.ndarray, pixel: float, image: np.ndarray
) -> None:
    """Subtract the image's range from each projected point's."""
    top, left, scale = corner[0], corner[1], 1 / pixel
    for i in range(projected.shape[1]):
        # The image's border is empty, so clamping to it gives the right answer outside.
        row = clamp((projected[0, i] - top) * scale, 0.0, image.shape[0] - 1.0)
        column = clamp((projected[1, i] - left) * scale, 0.0, image.shape[1] - 1.0)
        projected[2, i] -= image[np.uint32(row), np.uint32(column)]
