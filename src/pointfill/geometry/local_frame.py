"""A scan's local frame: a pose and a scale that are derived from the scan alone.

Training and inference both call `frame_scan`. Every step depends only on the points' order and
on distances between them, so the normalized scan is invariant to similarity transforms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.geometry.axes import estimate_object_axes
from pointfill.geometry.filtering import MIN_POINTS, find_outliers, sample_distinct_points
from pointfill.geometry.range_image import build_local_range_image
from pointfill.geometry.vector_math import compute_centroid, transform_points
from pointfill.structures import FrameKind, Observation, View

_MAX_POINTS = 24576
_VOXEL_SIZE = 1 / 127.3
_SORT_KEYS = np.random.default_rng(0xC2B2AE3D27D4EB4F).random(_MAX_POINTS)


@dataclass(frozen=True)
class LocalFrame:
    """A similarity transform, in float64 because map coordinates do not fit in float32.

    Attributes:
        origin: (3,) the center of the scan's bounding box.
        axes: (3, 3) the frame's axes as rows, longest side first. They may be left-handed.
        size: The box's longest side.
    """

    origin: np.ndarray
    axes: np.ndarray
    size: float

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return transform_points(
            np.asarray(points, np.float64), self.axes.T / self.size, origin=self.origin
        )

    def to_world(self, points: np.ndarray) -> np.ndarray:
        return points.astype(np.float64) @ (self.axes * self.size) + self.origin

    def transform_plane_to_local(self, plane: np.ndarray) -> np.ndarray:
        offset = (plane[:3] @ self.origin + plane[3]) / self.size
        return np.append(self.axes @ plane[:3], offset).astype(np.float32)

    def transform_plane_to_world(self, plane: np.ndarray) -> np.ndarray:
        plane = plane.astype(np.float64)
        normal = plane[:3] @ self.axes / np.linalg.norm(plane[:3])
        return np.append(normal, plane[3] * self.size - normal @ self.origin)


def normalize_scan(
    points: np.ndarray,
    sensor: np.ndarray | None = None,
    kind: FrameKind = "scan",
    up: np.ndarray | None = None,
    views: Sequence[View] = (),
    support: np.ndarray | None = None,
) -> tuple[LocalFrame, Observation]:
    """Return the local frame of (N, 3) finite points, and the model's input in that frame.

    Where `up` or the `support` is known, one of the frame's axes lies along the vertical.
    """
    up = up if support is None else support[:3]
    points = sample_distinct_points(np.asarray(points, np.float64), _MAX_POINTS)
    if len(points) < MIN_POINTS:
        raise PointfillError(
            f"the scan has {len(points)} distinct points, and at least {MIN_POINTS} are needed"
        )
    if kind == "dataset":
        frame = LocalFrame(np.zeros(3), np.eye(3), 1.0)
        local_points = frame.to_local(points)
    else:
        points = points.compress(~find_outliers(points), axis=0)
        frame = _fit_frame(points, up)
        local_points = frame.to_local(points)
        kept = ops.voxel_downsample(local_points, _VOXEL_SIZE)
        # Shuffle again: the order of first points would favor dense voxels.
        local_points = local_points.take(kept[np.argsort(_SORT_KEYS[kept])], axis=0)
    images = (
        build_local_range_image(frame.to_local(view.points), frame.to_local(view.sensor))
        for view in views
    )
    return frame, Observation(
        local_points,
        None if sensor is None else frame.to_local(sensor),
        tuple(filter(None, images)),
        None if support is None else frame.transform_plane_to_local(support),
    )


def _fit_frame(points: np.ndarray, up: np.ndarray | None) -> LocalFrame:
    centroid = compute_centroid(points)
    offsets = transform_points(points, origin=centroid, dtype=np.float64)
    axes = estimate_object_axes(offsets, up)
    projected = axes @ offsets.T
    low, high = projected.min(axis=1), projected.max(axis=1)
    middle = (low + high) / 2
    # The centroid goes on each axis's positive side.
    signed = axes * np.where(middle > 0, -1, 1)[:, None]
    order = np.argsort(low - high)
    return LocalFrame(centroid + middle @ axes, signed[order], float((high - low).max()))
