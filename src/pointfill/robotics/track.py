"""One tracked object: its accumulated measurements, and its tests against a new frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud, concatenate_clouds
from pointfill.geometry.vector_math import normalize_vectors, transform_points
from pointfill.inference.object_scan import ObjectScan, find_free_space_points
from pointfill.scene.change_detection import FrameSample
from pointfill.scene.keyframes import find_redundant_view
from pointfill.scene.result import SceneObject
from pointfill.segmentation import ObjectSegment

_MAX_VIEW_COUNT = 6
"""The most that the model was trained with."""
_MAX_POINT_COUNT = 24_000
"""About as many as the model reads."""
_TEST_POINT_COUNT = 512
_MAX_MODEL_DISTANCE = 0.02
"""Of a measured point from the predicted surface, as a fraction of the object's size."""
MAX_CONFLICT_FRACTION = 0.12
"""An object has moved if more of its visible points lie in measured free space."""
_MIN_VISIBLE_FRACTION = 0.08
"""A frame that shows less of an object says nothing about it."""
_MIN_AREA_GAIN = 0.1
"""A view is added, and the object completed again, if the measured area grows by this fraction."""
_MIN_AREA_GAIN_FROM_NEW_SIDE, _MAX_NEW_SIDE_COSINE = 0.01, np.cos(np.radians(20))
"""A view from a new direction needs less, since its silhouette also bounds the hidden side."""


@dataclass(frozen=True, eq=False)
class Track:
    """A completed object. Its segment's label is the track's."""

    scene_object: SceneObject

    @property
    def segment(self) -> ObjectSegment:
        return self.scene_object.segment

    @property
    def scan(self) -> ObjectScan:
        return self.scene_object.completion.object_scan

    @cached_property
    def test_points(self) -> np.ndarray:
        """(M, 3) a sample of the measured points, without flying pixels, which the model omits."""
        points = self.scan.observation.points[:_TEST_POINT_COUNT]
        squared_distances = ops.nearest(points, self.scene_object.completion.prediction.points)[0]
        threshold = max(_MAX_MODEL_DISTANCE**2, float(np.median(squared_distances)))
        return self.scan.frame.to_world(points[squared_distances <= threshold])

    @cached_property
    def _surface(self) -> np.ndarray:
        prediction = self.scene_object.completion.prediction
        parts = (self.scan.observation.points, prediction.points)
        return np.concatenate([points[: 4 * _TEST_POINT_COUNT] for points in parts], dtype="f4")

    def has_vanished(self, sample: FrameSample) -> bool | None:
        """Whether a frame sees through the object, or None if it shows too little of its volume."""
        is_free, is_confirmed = sample.classify_points(self.test_points)
        is_visible = is_free | is_confirmed
        if is_visible.mean() < _MIN_VISIBLE_FRACTION:
            return None
        return bool(is_free.sum() > MAX_CONFLICT_FRACTION * is_visible.sum())

    def measure_coverage(self, points: np.ndarray, sample: FrameSample) -> float:
        """Return the fraction of the object's visible surface that the (N, 3) points cover."""
        is_confirmed = sample.classify_points(self.test_points)[1]
        if is_confirmed.mean() < _MIN_VISIBLE_FRACTION:
            return 0.0
        visible = self.scan.frame.to_local(self.test_points[is_confirmed])
        squared_distances = ops.nearest(visible, self.scan.frame.to_local(points))[0]
        return float(np.mean(squared_distances < self._get_local_tolerance(sample) ** 2))

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) distances of (N, 3) points from the completed surface."""
        frame = self.scan.frame
        return frame.size * np.sqrt(ops.nearest(frame.to_local(points), self._surface)[0])

    def measure_conflict(self, points: np.ndarray, sample: FrameSample) -> float:
        """Return the fraction of (N, 3) points that lie where the track's views saw free space."""
        local, tolerance = self.scan.frame.to_local(points), self._get_local_tolerance(sample)
        return float(find_free_space_points(self.scan.observation.images, local, tolerance).mean())

    def is_extended_by(self, segment: ObjectSegment, sample: FrameSample) -> bool:
        """Whether a segment shows enough unmeasured surface to complete the object again."""
        tolerance, to_local = self._get_local_tolerance(sample), self.scan.frame.to_local
        old, new = (
            local[ops.voxel_downsample(local, tolerance / 2)]
            for local in (to_local(self.segment.points), to_local(segment.points))
        )
        added_count = np.count_nonzero(ops.nearest(new, old)[0] > tolerance**2)
        sensors = np.array([sample.sensor, *(view.sensor for view in self.segment.views)])
        directions = normalize_vectors(sensors - self.segment.center)
        is_new_side = (directions[1:] @ directions[0] < _MAX_NEW_SIDE_COSINE).all()
        min_gain = _MIN_AREA_GAIN_FROM_NEW_SIDE if is_new_side else _MIN_AREA_GAIN
        return bool(added_count > min_gain * len(old))

    def add_view(self, cloud: Cloud, segment: ObjectSegment) -> tuple[Cloud, ObjectSegment]:
        """Return the track's cloud and segment merged with those of a new frame, within bounds."""
        cloud = concatenate_clouds([self.scan.cloud, cloud])
        points = np.concatenate([self.segment.points, segment.points])
        views = self.segment.views + segment.views
        if len(views) > _MAX_VIEW_COUNT:
            del views[find_redundant_view([view.sensor for view in views])]
        local = self.scan.frame.to_local(points)
        low, high = np.quantile(local, [0.005, 0.995], axis=0)
        merged = replace(
            self.segment if segment.support is None else segment,
            label=self.segment.label,
            points=points[_select_uniform_points(points)],
            center=self.scan.frame.to_world((low + high) / 2),
            size=float((high - low).max()) * self.scan.frame.size,
            views=views,
        )
        return cloud.select(_select_uniform_points(cloud.points)), merged

    def _get_local_tolerance(self, sample: FrameSample) -> float:
        distance = np.linalg.norm(self.segment.center - sample.sensor)
        return float(sample.tolerance * distance / self.scan.frame.size)


def _select_uniform_points(points: np.ndarray) -> np.ndarray:
    if len(points) <= _MAX_POINT_COUNT:
        return np.arange(len(points))
    return ops.voxel_sample(transform_points(points, origin=points[0]), _MAX_POINT_COUNT)
