"""Compare a frame with earlier measurements, to tell sensor noise from changes in a scene."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.registration import apply_transform
from pointfill.geometry.vector_math import transform_points

_SAMPLE_COUNT = 20_000
"""Every fourth row and column of a VGA image."""
_PATCH_POINT_COUNT = 9
"""A difference counts only if this many adjacent points show it, unlike noise or flying pixels."""
_ORDER_SEED = 0


@dataclass(frozen=True)
class FrameSample:
    """A regular subsample of a frame's finite points, in random order.

    Attributes:
        indices: (N,) their indices in the frame.
        tolerance: The largest measurement error, as a fraction of the distance from the sensor.
    """

    points: np.ndarray
    indices: np.ndarray
    sensor: np.ndarray
    tolerance: float

    @classmethod
    def from_cloud(cls, cloud: Cloud, tolerance: float) -> "FrameSample":
        """Subsample a cloud whose sensor is known."""
        assert cloud.sensor is not None
        rng = np.random.default_rng(_ORDER_SEED)
        if cloud.grid is not None and min(cloud.grid) > 1:
            stride = max(round((len(cloud) / _SAMPLE_COUNT) ** 0.5), 1)
            lines = (np.arange(0, count, stride) for count in cloud.grid)
            indices = rng.permutation(np.ravel_multi_index(np.ix_(*lines), cloud.grid).ravel())
        else:
            indices = rng.choice(len(cloud), min(len(cloud), _SAMPLE_COUNT), replace=False)
        points = cloud.points.take(indices, axis=0)
        squared_ranges = np.square(points - cloud.sensor) @ np.ones(3)
        is_valid = (squared_ranges > 0) & (squared_ranges < np.inf)
        return cls(points[is_valid], indices[is_valid], cloud.sensor, tolerance)

    def transform(self, matrix: np.ndarray) -> "FrameSample":
        """Return the sample after a (4, 4) rigid transform."""
        points, sensor = (apply_transform(each, matrix) for each in (self.points, self.sensor))
        return replace(self, points=points, sensor=sensor)

    @property
    def is_empty(self) -> bool:
        return len(self.points) < _PATCH_POINT_COUNT

    @cached_property
    def offsets(self) -> np.ndarray:
        """(N, 3) float32 points relative to the sensor."""
        return transform_points(self.points, origin=self.sensor)

    @cached_property
    def ranges(self) -> np.ndarray:
        return _compute_lengths(self.offsets)

    @cached_property
    def _range_images(self) -> tuple[RangeImage, RangeImage]:
        """A fine image, and one in which near surfaces cover the tolerance sideways too."""
        angle = estimate_point_spacing(self.offsets / self.ranges[:, None])
        fine, dilated = (
            RangeImage(self.offsets, np.zeros(3), each * float(self.ranges.mean()))
            for each in (angle, max(angle, 1.2 * self.tolerance))
        )
        return fine, dilated

    def classify_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (Q,) masks of the points that the frame sees through, and that it confirms.

        The others are occluded, or outside the image.
        """
        offsets = transform_points(points, origin=self.sensor)
        fine, dilated = (image.compute_depth_behind(offsets) for image in self._range_images)
        tolerances = self.tolerance * _compute_lengths(offsets)
        # Dilation also spreads the background over the pixels that a camera drops at an edge.
        is_free = np.isfinite(fine) & np.isfinite(dilated) & (dilated < -tolerances)
        return is_free, np.minimum(np.abs(fine), np.abs(dilated)) <= 2 * tolerances

    def find_new_points(self, known_points: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return the (N,) mask of the candidates that lie away from all (M, 3) `known_points`."""
        is_new = candidates.copy()
        if len(known_points):
            known_offsets = transform_points(known_points, origin=self.sensor)
            squared_distances = ops.nearest(self.offsets[candidates], known_offsets)[0]
            is_new[candidates] = squared_distances > (self.tolerance * self.ranges[candidates]) ** 2
        return is_new


def has_patch(points: np.ndarray, mask: np.ndarray) -> bool:
    """Whether any of the (N, 3) points is in the (N,) mask together with all its neighbors."""
    if np.count_nonzero(mask) < _PATCH_POINT_COUNT:
        return False
    offsets = transform_points(points, origin=points[0])
    neighbors = ops.k_nearest(offsets[mask], offsets, _PATCH_POINT_COUNT)[1]
    return bool(mask[neighbors].all(axis=1).any())


def _compute_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors) @ np.ones(3, np.float32))
