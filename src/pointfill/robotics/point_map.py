"""A bounded, sparse map of every surface that a tracker has measured."""

from dataclasses import dataclass, field

import numpy as np

from pointfill import ops
from pointfill.geometry.vector_math import transform_points
from pointfill.scene.keyframes import MAX_KEYFRAMES
from pointfill.structures import View

BACKGROUND, UNTRACKED = 0, -1
"""The labels of environment points: outside all masks, and inside a mask that has no track."""
_MAX_POINT_COUNT = 100_000
"""Five times the sample of one frame. Beyond it, the oldest points are dropped."""


@dataclass(frozen=True)
class PointMap:
    """Points in the order of their measurement.

    Attributes:
        points: (N, 3).
        sensors: (N, 3) the position from which each was measured.
        labels: (N,) a track's label, `BACKGROUND` or `UNTRACKED`.
    """

    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    sensors: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def add_points(self, points: np.ndarray, sensor: np.ndarray, labels: np.ndarray) -> "PointMap":
        old = (self.points, self.sensors, self.labels)
        new = (points, np.broadcast_to(sensor, points.shape), labels)
        return PointMap(
            *(np.concatenate(pair)[-_MAX_POINT_COUNT:] for pair in zip(old, new, strict=True))
        )

    def remove_points(self, mask: np.ndarray) -> "PointMap":
        return PointMap(self.points[~mask], self.sensors[~mask], self.labels[~mask])

    def group_environment(self) -> list[View]:
        """Return the points of no track, grouped by the nearest of a few of their sensors."""
        is_environment = self.labels <= BACKGROUND
        points, sensors = self.points[is_environment], self.sensors[is_environment]
        if not len(points):
            return []
        # One frame's points are consecutive.
        starts = np.flatnonzero(np.diff(sensors, axis=0, prepend=np.inf).any(axis=1))
        positions = transform_points(sensors[starts], origin=sensors[0])
        chosen = ops.farthest_points(positions, min(MAX_KEYFRAMES, len(positions)))
        frame_groups = ops.nearest(positions, positions[chosen])[1]
        groups = frame_groups.repeat(np.diff(starts, append=len(points)))
        return [
            View(points[groups == group], sensors[starts[chosen[group]]])
            for group in np.unique(frame_groups)
        ]
