"""One object's measurements, in the user's coordinates and in the model's local frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.local_frame import LocalFrame, normalize_scan
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.planes import compute_plane_distances
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import normalize_vectors
from pointfill.inference.stacking import infer_top_points, remove_load
from pointfill.io import require_lengths
from pointfill.segmentation import ObjectSegment
from pointfill.structures import DepthImage, FrameKind, Observation, Prediction, View

MAX_ADDED_POINTS = 100_000
"""The maximum number of points that are added to match a scan's density."""
MAX_SUPPORT_PENETRATION = 0.08
"""Predicted points up to this far below the support, as a fraction of the scan's size, are
projected onto it. Removing them would leave a hole in the base."""
_SILHOUETTE_ERROR = 0.015
"""The lateral error of a depth image's silhouettes, as a fraction of the scan's size."""
_MIN_VIEW_COSINE = np.cos(np.radians(45))
"""Between the central view and the others. On simulated scenes a single sensor lowers the Chamfer
distance by 9% at 8 degrees and 4% at 30, and gains nothing beyond 50."""


@dataclass(frozen=True)
class ObjectScan:
    """An object's cloud, its local frame, and its measurements in that frame.

    Attributes:
        cloud: The finite scanned points, in the user's coordinates.
        augmented: `observation` with the inferred points of a hidden top face, if there are any.
    """

    cloud: Cloud
    frame: LocalFrame
    observation: Observation
    augmented: Observation | None = None

    @classmethod
    def from_cloud(
        cls,
        cloud: Cloud,
        sensor: Any = None,
        kind: FrameKind = "scan",
        *,
        up: np.ndarray | None = None,
        views: Sequence[View] = (),
        support: np.ndarray | None = None,
        input_points: np.ndarray | None = None,
    ) -> "ObjectScan":
        """Validate a cloud and normalize it. All arguments are in the cloud's coordinates.

        Args:
            input_points: (M, 3) points for the model to read instead of the cloud's.
        """
        cloud = (cloud if sensor is None else replace(cloud, sensor=sensor)).finite()
        require_lengths(cloud)
        points = cloud.points if input_points is None else input_points
        return cls(cloud, *normalize_scan(points, cloud.sensor, kind, up, views, support))

    @classmethod
    def from_segment(
        cls,
        scene: Cloud,
        segment: ObjectSegment,
        kind: FrameKind = "scan",
        loads: Sequence[ObjectSegment] = (),
    ) -> "ObjectScan":
        """Normalize one object of a validated scene, with its views and its support.

        Args:
            loads: The objects that are stacked on it.
        """
        cloud = scene.select(segment.indices)
        sensor = segment.views[0].sensor if len(segment.views) == 1 else cloud.sensor
        views = [reduce(remove_load, loads, view) for view in segment.views]
        top = np.concatenate([np.empty((0, 3)), *(infer_top_points(segment, x) for x in loads)])
        points = np.concatenate([segment.input_points, top])
        frame, observation = normalize_scan(points, sensor, kind, None, views, segment.support)
        if not len(top):
            return cls(cloud, frame, observation)
        is_inferred = ops.nearest(observation.points, frame.to_local(top))[0] < 1e-10
        measured = replace(observation, points=observation.points[~is_inferred])
        return cls(cloud, frame, measured, observation)

    @property
    def model_input(self) -> Observation:
        """What the network reads. Views from one side count as taken by their central sensor."""
        observation = self.augmented or self.observation
        if observation.sensor is not None or len(observation.images) < 2:
            return observation
        sensors = np.array([image.sensor for image in observation.images])
        directions = normalize_vectors(sensors)
        min_cosines = (directions @ directions.T).min(axis=1)
        if min_cosines.max() < _MIN_VIEW_COSINE:
            return observation
        return replace(observation, sensor=sensors[min_cosines.argmax()])

    @cached_property
    def point_spacing(self) -> float:
        """The spacing of the observation's points, in the local frame."""
        return estimate_point_spacing(self.observation.points)

    @cached_property
    def range_image(self) -> RangeImage | None:
        """The object alone as seen from its sensor, if that is known."""
        points, sensor = self.observation.points, self.observation.sensor
        return None if sensor is None else RangeImage(points, sensor, self.point_spacing)

    def constrain_prediction(self, prediction: Prediction) -> Prediction:
        """Remove the predicted points that lie below the support or in observed free space."""
        observation = self.observation
        if not observation.has_context:
            return prediction
        points, is_feasible = prediction.points, np.ones(len(prediction.points), bool)
        if (support := observation.support) is not None:
            depths = np.minimum(compute_plane_distances(support, points), 0)
            points = points - depths[:, None] * support[:3]
            is_feasible = depths > -MAX_SUPPORT_PENETRATION
        is_feasible &= ~find_free_space_points(observation.images, points)
        if not is_feasible.any():
            zeros = np.zeros(len(observation.points), np.float32)
            return Prediction(observation.points, None if prediction.confidence is None else zeros)
        return replace(prediction, points=points).select(is_feasible)


def find_free_space_points(
    images: Sequence[DepthImage], points: np.ndarray, error: float = _SILHOUETTE_ERROR
) -> np.ndarray:
    """Return the (N,) mask of the points that lie over `error` inside any image's free space."""
    is_free = np.zeros(len(points), bool)
    for image in images:
        candidates = np.flatnonzero(~is_free)
        for offset in np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)]) * error:
            depths = image.compute_depth_behind(points[candidates] + offset)
            candidates = candidates[np.isfinite(depths) & (depths < 0)]
        is_free[candidates] = True
    return is_free
